package oncemcp_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/api/oncemcp"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func (s *shop) takes(d time.Duration) {
	s.before = func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
		return nil, ctx.Err()
	}
}

func TestToolsThatMayWriteGainAKey(t *testing.T) {
	inShop(t, func(s *shop) {
		c := s.connect(byOrder)
		for range 2 { // a listing must not change the server's own tools
			var got []string
			for tool, err := range c.session.Tools(s.Context(), nil) {
				if err != nil {
					s.Fatal(err)
				}
				var schema struct {
					Required   []string
					Properties map[string]struct{ Description string }
				}
				data, _ := json.Marshal(tool.InputSchema)
				_ = json.Unmarshal(data, &schema)
				got = append(got, fmt.Sprint(tool.Name, schema.Required, " described:", schema.Properties[oncemcp.KeyArgument].Description != "",
					" idempotent:", tool.Annotations != nil && tool.Annotations.IdempotentHint))
			}
			if want := []string{
				"balance[order cents] described:false idempotent:false",
				"pay[order cents] described:true idempotent:false",
				oncemcp.StatusTool + "[idempotency_key] described:true idempotent:true",
				"refund[order cents idempotency_key] described:true idempotent:true",
			}; !slices.Equal(got, want) {
				s.Errorf("got %q", got)
			}
		}
	})
}

func TestReadOnlyToolsPassThrough(t *testing.T) {
	inShop(t, func(s *shop) {
		c := s.connect(oncemcp.Options{ReadOnly: []string{"refund"}})
		for i, tool := range []string{"balance", "balance", "refund", "refund"} {
			s.wantCharge(c.call(tool, order7("")), i+1, false)
		}
	})
}

func TestACallResentWithANewIDAndOtherMetaIsAReplay(t *testing.T) {
	inShop(t, func(s *shop) {
		s.wantCharge(s.connect(oncemcp.Options{}).call("refund", order7("k")), 1, false)
		s.wantCharge(s.connect(oncemcp.Options{}).callWith(s.Context(), &mcp.CallToolParams{
			Name: "refund", Meta: mcp.Meta{"progressToken": 9, "trace": "other"},
			Arguments: json.RawMessage(`{"idempotency_key":" k","cents":4200.0,"order":"7"}`),
		}), 1, true)
		s.wantEffects(1)

		// Stored records are like this one. A change would fail retries across an upgrade.
		if r := s.record("k"); r.Fingerprint != "v1:0HNEijy59AqZeHlnQ6GXHjk1ouqVbPbZK3JvqHk-SyM" || r.Note != "refund, arguments: order, cents" ||
			string(r.Result) != `{"onceward":1,"value":{"mcp_result":{"content":[{"type":"text","text":"{\"charge\":1}"}],"structuredContent":{"charge":1}}}}` {
			s.Errorf("it stored %s, %s, %s", r.Fingerprint, r.Note, r.Result)
		}
	})
}

func TestAHundredDuplicatesMakeOneEffect(t *testing.T) {
	inShop(t, func(s *shop) {
		s.takes(time.Second)
		clients, answers := []client{s.connect(byOrder), s.connect(byOrder)}, make(chan answer, 100)
		for i := range cap(answers) {
			go func() { answers <- clients[i%2].call("pay", order7([]string{"", "same", fmt.Sprint(i)}[i%3])) }()
		}
		for range cap(answers) {
			got := <-answers
			s.wantCharge(got, 1, got.replayed())
		}
		s.wantEffects(1)
	})
}

func TestWorkOutlivesAClientsTimeout(t *testing.T) {
	inShop(t, func(s *shop) {
		s.takes(3 * api.DefaultLease)
		c := s.connect(oncemcp.Options{})
		c.timeOut("k")
		s.wantRefusal(c.call("pay", order7("k")), "in_progress", "still running", "repeat the call")
		time.Sleep(3 * api.DefaultLease)
		s.wantCharge(c.call("pay", order7("k")), 1, true)
		s.wantEffects(1)
	})
}

func TestAFreshKeyOnAStepIsRefusedOrGetsItsResult(t *testing.T) {
	inShop(t, func(s *shop) {
		s.takes(time.Minute)
		c := s.connect(byOrder)
		original := c.start("pay", order7(""))
		refused := c.call("pay", order7("fresh"))
		first := <-original
		minted, _ := first.Meta["onceward/key"].(string)
		if s.wantRefusal(refused, "step_held", "still running", minted); !strings.HasPrefix(minted, api.MintedPrefix) {
			s.Errorf("the key is %q", minted)
		}
		for _, key := range []string{minted, "fresh", ""} {
			s.wantCharge(c.call("pay", order7(key)), 1, true)
		}
		s.wantRefusal(c.call("pay", `{"order":"7","cents":1}`), "step_held", "is done", "other arguments", minted)
		s.wantCharge(c.call("pay", `{"order":"8","cents":1}`), 2, false)
	})
}

func TestABadCallRunsNothingAndSaysWhatToDo(t *testing.T) {
	inShop(t, func(s *shop) {
		c := s.connect(oncemcp.Options{Steps: byOrder.Steps, MaxArgumentBytes: 500})
		s.wantCharge(c.call("refund", order7("used")), 1, false)
		for _, bad := range [][4]string{
			{"refund", order7(""), "key_missing", "SAME key"},
			{"refund", `{"idempotency_key":" "}`, "key_missing", "SAME key"},
			{"refund", `null`, "key_missing", "SAME key"},
			{"refnud", order7(""), "key_missing", "Check the name"},
			{"refund", `{"idempotency_key":["k"]}`, "key_invalid", "one line"},
			{"refund", order7("a\nb"), "key_invalid", "one line"},
			{"refund", order7(strings.Repeat("k", 256)), "key_invalid", "255"},
			{"refund", order7(strings.Repeat("k", 500)), "too_large", "limit is 500"},
			{"refund", order7("onceward/outbox/"), "key_invalid", "reserved"},
			{"refund", `[]`, "invalid", "object"},
			{"refund", order7("onceward_invented"), "expired", "starts otherwise"},
			{"refund", `{"order":"7","cents":1,"idempotency_key":"used"}`, "mismatch", "HAS RUN. If this was a retry of it, do not use a new key"},
			{"pay", order7("used"), "mismatch", "another tool"},
			{"pay", `{"cents":1}`, "invalid", "order is required"},
			{"pay", `{"order":"7","cents":"lots"}`, "invalid", "cents"},
		} {
			s.wantRefusal(c.call(bad[0], bad[1]), bad[2], bad[3])
		}
		s.wantCharge(c.call("pay", order7("")), 2, false) // the wrong arguments did not hold its step
	})
}

func TestAnUnreachableStoreRunsNothing(t *testing.T) {
	inShop(t, func(s *shop) {
		c := s.connect(oncemcp.Options{})
		_ = s.store.Close()
		s.wantRefusal(c.call("pay", order7("k")), "unavailable", "was not run")
		s.wantRefusal(c.call(oncemcp.StatusTool, `{"idempotency_key":"k"}`), "unavailable", "not known")
		s.wantEffects(0)
	})
}

func TestScopesShareNeitherKeysNorSteps(t *testing.T) {
	inShop(t, func(s *shop) {
		as := func(user string, err error) client {
			return s.connect(oncemcp.Options{Steps: byOrder.Steps, Scope: func(*mcp.CallToolRequest) (string, error) { return user, err }})
		}
		alice, bob := as("alice", nil), as("bob", nil)
		s.wantCharge(alice.call("refund", order7("k")), 1, false)
		s.wantCharge(bob.call("refund", order7("k")), 2, false)
		minted, _ := alice.call("pay", order7("")).Meta["onceward/key"].(string)
		s.wantCharge(alice.call("pay", order7(minted)), 3, true)
		s.wantRefusal(bob.call("pay", order7(minted)), "mismatch")
		s.wantText(alice.call(oncemcp.StatusTool, order7(minted)), "Yes")
		s.wantText(bob.call(oncemcp.StatusTool, order7(minted)), "not known")
		s.wantCharge(bob.call("pay", order7("")), 4, false)

		for _, nobody := range []client{as("", nil), as("eve", errors.New("no")), s.connect(oncemcp.Options{Scope: oncemcp.ScopeUser})} {
			s.wantRefusal(nobody.call("refund", order7("k")), "scope_missing")
		}
	})
}

func TestOptionsThatWouldGuardLessAreRefused(t *testing.T) {
	inShop(t, func(s *shop) {
		all := oncemcp.SingleTenant
		for mention, opts := range map[string]oncemcp.Options{
			"scope":            {Namespace: "n"},
			`Namespace: "mcp"`: {Scope: all},
			"arguments":        {Scope: all, Namespace: "n", Steps: map[string][]string{"pay": nil}},
			"read-only":        {Scope: all, Namespace: "n", Steps: byOrder.Steps, ReadOnly: []string{"pay"}},
			"ttl":              {Scope: all, Namespace: "n", TTL: 86400},
		} {
			if _, err := oncemcp.New(s.store, opts); err == nil || !strings.Contains(err.Error(), mention) {
				s.Errorf("%s: %v", mention, err)
			}
		}
	})
}

func TestAStepThatNamesNothingListedFailsClosed(t *testing.T) {
	inShop(t, func(s *shop) {
		var log bytes.Buffer
		c := s.connect(oncemcp.Options{Steps: map[string][]string{"Pay": {"order"}}, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		s.wantRefusal(c.call("pay", order7("k")), "misconfigured", `"Pay"`, "Tell the user")
		if !strings.Contains(log.String(), "tool=Pay") {
			s.Errorf("it logged %s", &log)
		}
		s.wantEffects(0)
		s.wantCharge(c.call("balance", order7("")), 1, false)

		c = s.connect(oncemcp.Options{Steps: map[string][]string{"pay": {"odrer"}}})
		s.wantRefusal(c.call("pay", order7("k")), "misconfigured", `"odrer"`)
		s.wantCharge(c.call("refund", order7("k")), 2, false)
	})
}

func TestNoProgressFollowsACancellation(t *testing.T) {
	inShop(t, func(s *shop) {
		s.before = func(ctx context.Context, req *mcp.CallToolRequest) (_ *mcp.CallToolResult, err error) {
			for range 3 { // The client gives up between the first report and the second.
				err = errors.Join(err, req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken()}))
				time.Sleep(2 * time.Second)
			}
			return nil, err
		}
		var reports atomic.Int64
		c := s.join(s.serve(oncemcp.Options{}), current, &mcp.ClientOptions{
			ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { reports.Add(1) },
		})
		impatient, cancel := context.WithTimeout(s.Context(), time.Second)
		defer cancel()
		c.callWith(impatient, &mcp.CallToolParams{Name: "pay", Meta: mcp.Meta{"progressToken": 7}, Arguments: json.RawMessage(order7("k"))})
		if s.wantCharge(c.call("pay", order7("k")), 1, true); reports.Load() != 1 {
			s.Errorf("the client got %d reports", reports.Load())
		}
	})
}

func TestANoteHasNoArgumentsValue(t *testing.T) {
	inShop(t, func(s *shop) {
		const secret = "31337"
		c := s.connect(byOrder)
		for order, err := range map[string]error{"ok": nil, "doubt": errors.New(secret), "free": once.DidNotRun(errors.New(secret))} {
			s.failsOnce(err)
			c.call("pay", fmt.Sprintf(`{"order":%q,"cents":%s,"idempotency_key":%[1]q}`, order, secret))
			if note := s.record(order).Note; !strings.HasPrefix(note, "pay, step pay/order="+order+", arguments: order, cents") || strings.Contains(note, secret) {
				s.Errorf("the note is %q", note)
			}
		}
	})
}

func TestAStoreThatStallsDoesNotCutAToolOff(t *testing.T) {
	inShop(t, func(s *shop) {
		s.store = testkit.Intercept(s.store, func(ops []api.Op, send func() ([]api.Result, error)) ([]api.Result, error) {
			if _, renews := ops[0].(api.Renew); renews {
				return nil, &api.Error{Code: api.Unavailable, Applied: api.AppliedNo}
			}
			return send()
		})
		s.takes(3 * api.DefaultLease)
		c := s.connect(oncemcp.Options{})
		s.wantCharge(c.call("pay", order7("k")), 1, false)
		s.wantCharge(c.call("pay", order7("k")), 1, true)
	})
}
