package oncemcp_test

import (
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/oncemcp"
)

// These records were written by the first release of `onceward mcp`, which stores
// what the middleware does. One with no result is in doubt. Never regenerate them.
var firstRelease = []struct{ key, step, fingerprint, note, result string }{
	{"done", "", "v1:0HNEijy59AqZeHlnQ6GXHjk1ouqVbPbZK3JvqHk-SyM", `refund {"order":"7","cents":4200}`, charge41},
	{"doubt", "", "v1:-vkJwB8KVZoP8MIX_BlkPXDavbv_FWMufHQAQ6IQEfY", `refund {"order":"7","cents":1}` + broke, ""},
	{
		"final", "", "v1:idkZ6evCqla8iRJhuaczL14uvSgLN5m209MQ-4VNH1E", `refund {"order":"7","cents":2}`,
		`{"onceward":1,"value":{"mcp_result":{"content":[{"type":"text","text":"declined"}],"isError":true,"_meta":{"onceward/verdict":"final"}}},"error":"the tool answered: declined"}`,
	},
	{
		"task", "", "v1:G-k2Eq3QNcAwjRV-PTaaGg2mBeh4_fW9YR40hLVclgo", `refund {"order":"7","cents":3}`,
		`{"onceward":1,"value":{"mcp_result":{"task":{"taskId":"t1","status":"working"}}}}`,
	},
	{"step", "pay/order=7", "v1:SkefNgDikPBe_4eaNZKbqlG30rzP9EAxScMpoaNs61U", `pay {"order":"7","cents":4200}`, charge41},
	{"step-doubt", "pay/order=8", "v1:47hMdI8TLrXTzhjlo3DQnILULKGzKlOuYQPE8K_-F7Y", `pay {"order":"8","cents":1}` + broke, ""},
}

const (
	charge41 = `{"onceward":1,"value":{"mcp_result":{"content":[{"type":"text","text":"{\"charge\":41}"}],"structuredContent":{"charge":41}}}}`
	broke    = "\nin doubt: the tool answered: broke"
)

// restoreFirstRelease writes those records, under a scope's prefix.
func (s *shop) restoreFirstRelease(prefix string) {
	for _, r := range firstRelease {
		claim := api.Claim{Namespace: "mcp", Key: prefix + r.key, Fingerprint: r.fingerprint, Note: r.note}
		if r.step != "" {
			claim.Step = prefix + r.step
		}
		held, _ := s.store.Claim(s.Context(), claim)
		var end api.Op = api.Abandon{Namespace: "mcp", Key: claim.Key, Token: held.Record.Token}
		if r.result != "" {
			end = api.Commit{Namespace: "mcp", Key: claim.Key, Token: held.Record.Token, Result: []byte(r.result)}
		}
		if _, err := s.store.Do(s.Context(), end); err != nil {
			s.Fatal(err)
		}
	}
}

func TestARetryThatSpansAnUpgradeRunsNothing(t *testing.T) {
	for prefix, scope := range map[string]oncemcp.Scope{
		"":                                  oncemcp.SingleTenant,
		"2bd806c97f0e00af1a1fc3328fa763a9/": func(*mcp.CallToolRequest) (string, error) { return "alice", nil },
	} {
		inShop(t, func(s *shop) {
			s.restoreFirstRelease(prefix)
			c := s.connect(oncemcp.Options{Scope: scope, Namespace: "mcp", Steps: byOrder.Steps})
			s.wantCharge(c.call("refund", order7("done")), 41, true)
			s.wantError(c.call("refund", `{"order":"7","cents":2,"idempotency_key":"final"}`), "declined", "This is a replay")
			for _, key := range []string{"step", "fresh", ""} {
				s.wantCharge(c.call("pay", order7(key)), 41, true)
			}
			s.wantRefusal(c.call("pay", `{"order":"8","cents":1,"idempotency_key":"step-doubt"}`), "in_doubt")
			s.wantRefusal(c.call("pay", `{"order":"8","cents":1,"idempotency_key":"another"}`), "step_held")
			for _, key := range []string{"doubt", "another"} {
				s.wantRefusal(c.call("refund", `{"order":"7","cents":1,"idempotency_key":"`+key+`"}`), "in_doubt", `"doubt"`)
			}
			s.wantError(c.call("refund", `{"order":"7","cents":3,"idempotency_key":"task"}`), `the task "t1"`, "Do not repeat")
			s.wantEffects(0)
		})
	}
}

func TestACallThatTheFirstReleaseLeftInDoubtIsKnownOnceItsNoteIsRedacted(t *testing.T) {
	inShop(t, func(s *shop) {
		s.restoreFirstRelease("")
		if _, err := s.store.Redact(s.Context(), api.Redact{Namespace: "mcp", Key: "doubt"}); err != nil {
			s.Fatal(err)
		}
		c := s.connect(oncemcp.Options{Scope: oncemcp.SingleTenant, Namespace: "mcp"})
		s.wantRefusal(c.call("refund", `{"order":"7","cents":1,"idempotency_key":"another"}`), "in_doubt", `"doubt"`)
		s.wantEffects(0)
	})
}
