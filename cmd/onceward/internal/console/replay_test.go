package console

import (
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/api"
)

func TestAResultIsShownAsItsGuardWouldReplayIt(t *testing.T) {
	for _, c := range []struct {
		stored, summary string
		parts           []part
	}{
		{`{"onceward":1,"value":{"id":12345678901234567890}}`, "stored value", []part{{"Value", "{\n  \"id\": 12345678901234567890\n}"}}},
		{`{"onceward":1,"value":null,"error":"declined"}`, "failure", []part{{"Error", "declined"}}},
		{`{"onceward":1,"not_kept":"too large"}`, "not kept", []part{{"Why it was not kept", "too large"}}},
		{`{"onceward":1,"value":{"http_status":201,"header":{"a":"b"},"body_base64":"/w=="}}`, "HTTP", []part{{"Status and headers", "201 Created\nA: b\n"}, {"Body", `\xff`}}},
		{`{"onceward":1,"value":{"exit_status":3,"output_not_kept":true}}`, "output was not kept", []part{{"Exit status", "3"}}},
		{`{"onceward":1,"value":{"mcp_result":{}}}`, "MCP", []part{{"Tool result", "{}"}}},
		{"a\\n\"b\"\n\u202e\x1b", "same bytes", []part{{"Result", "a\\n\"b\"\n\\u202e\\x1b"}}},
	} {
		if got := replayOf(api.Record{Result: []byte(c.stored)}); !strings.Contains(got.Summary, c.summary) || !slices.Equal(got.Parts, c.parts) {
			t.Errorf("%s: %q", c.stored, got.Parts)
		}
	}
}
