package oncemcp

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestTheSDKsValuesAreEncodedAsTheSDKEncodesThem(t *testing.T) {
	untyped := map[string]any{"z": json.Number("9007199254740993"), "a": json.RawMessage(` [1.50, "<\ud83d"] `), "nil": []int(nil), "text": "é<\xff"}
	for _, value := range []any{
		&mcp.Tool{Name: "pay", InputSchema: untyped, OutputSchema: &jsonschema.Schema{Type: "object"}, Annotations: &mcp.ToolAnnotations{}},
		&mcp.CallToolResult{Meta: untyped, StructuredContent: untyped, Content: []mcp.Content{&mcp.TextContent{Text: "<\u2028"}}},
		&mcp.ElicitParams{RequestedSchema: untyped},
		json.Number("7"), int64(7), 7.5, nil,
	} {
		var want, got any
		wantText, _ := json.Marshal(value)
		gotText, err := marshal(value)
		if err != nil || json.Unmarshal(wantText, &want) != nil || json.Unmarshal(gotText, &got) != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %s, %v; want %s", gotText, err, wantText)
		}
		if _, isStored := value.(*mcp.CallToolResult); isStored && string(gotText) != string(wantText) {
			t.Errorf("a result is stored as %s; want %s", gotText, wantText)
		}
	}
}
