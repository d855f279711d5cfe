package envelope

import (
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

func FuzzAValueThatPassesTheCheckReplays(f *testing.F) {
	for _, value := range []string{
		`{"http_status":201,"header":{"A":"b","C":["d"]},"body_base64":"/w=="}`, `{"exit_status":3,"stdout":"a"}`,
		`{"mcp_result":{"content":[{"type":"text"}]}}`, `{"http_status":null}`, `"ch_1"`, `[1]`,
	} {
		f.Add([]byte(value))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		var response Response
		var output Output
		notResponse, notOutput := json.Unmarshal(value, &response), json.Unmarshal(value, &output)
		if notResponse == nil && (response.Status < 200 || response.Status > 999) || notOutput == nil && (output.Status < 0 || output.Status > 255) {
			t.Fatalf("got %+v and %+v", response, output)
		}
		if jsontext.Value(value).IsValid() && Check(value) == nil && (notResponse != nil || notOutput != nil) {
			t.Fatalf("it passes, and is read with %v and %v", notResponse, notOutput)
		}
	})
}

func FuzzTextOrBytes(f *testing.F) {
	for _, data := range []string{"", "a \"line\" <é>\n", "\xff", "\x00\x01\x02\x03\x04", "\u2028\x7f"} {
		f.Add([]byte(data))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		sent, got := Output{}, Output{}
		sent.Stdout, sent.StdoutBase64 = TextOrBytes(data)
		stored, err := json.Marshal(sent, jsontext.EscapeForJS(true))
		if err != nil || len(stored) > len(data)*3/2+80 { // the rest is for the names of the members
			t.Fatalf("%d bytes are stored as %d, %v", len(data), len(stored), err)
		}
		if err := json.Unmarshal(stored, &got); err != nil || got.Stdout+string(got.StdoutBase64) != string(data) {
			t.Fatalf("%s came back as %+v, %v", stored, got, err)
		}
	})
}
