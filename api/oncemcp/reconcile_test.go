package oncemcp_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/api/oncemcp"
)

var errNoTrace = once.DidNotRun(errors.New("no such charge"))

func finding(result *mcp.CallToolResult, err error) oncemcp.Options {
	return oncemcp.Options{
		Namespace: "mcp", Scope: func(*mcp.CallToolRequest) (string, error) { return "alice", nil }, Logger: slog.New(slog.DiscardHandler),
		Reconcile: func(context.Context, api.Record) (*mcp.CallToolResult, error) { return result, err },
	}
}

var charge7 = &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: `{"charge":7}`}}, StructuredContent: receipt{7}}

// leaveInDoubt makes a call that times out before its effect.
func (c client) leaveInDoubt() {
	c.Helper()
	c.before = func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return nil, context.DeadlineExceeded
	}
	c.wantError(c.call("pay", order7("k")), "is finding out")
	c.before = nil
}

func (s *shop) pass(opts oncemcp.Options) (left int) {
	s.Helper()
	worker, err := oncemcp.NewWorker(s.store, opts)
	if err == nil {
		left, err = worker.Pass(s.Context())
	}
	if err != nil {
		s.Fatal(err)
	}
	return left
}

func TestARetryReconcilesTheCallThatHoldsItUp(t *testing.T) {
	for _, steps := range []map[string][]string{nil, byOrder.Steps} {
		for _, key := range []string{"k", "fresh"} {
			retry := func(opts oncemcp.Options, check func(c client, again func() answer)) {
				inShop(t, func(s *shop) {
					opts.Steps = steps
					c := s.connect(opts)
					c.leaveInDoubt()
					check(c, func() answer { return c.call("pay", order7(key)) })
				})
			}
			retry(finding(charge7, nil), func(c client, again func() answer) {
				c.wantCharge(again(), 7, true)
				c.wantEffects(0)
			})
			retry(finding(nil, errNoTrace), func(c client, again func() answer) {
				c.wantError(again(), "is finding out", `"k"`)
				time.Sleep(once.DefaultSettle)
				c.wantCharge(again(), 1, false)
			})
			retry(finding(nil, errors.New("the bank is down")), func(c client, again func() answer) {
				time.Sleep(once.DefaultSettle)
				c.wantError(again(), "is finding out")
				c.wantEffects(0)
			})
		}
	}
}

func TestWhatAWorkerHasFoundReachesARetry(t *testing.T) {
	for mention, opts := range map[string]oncemcp.Options{
		`{"charge":7}`:          finding(charge7, nil),
		"Done, result not kept": finding(nil, nil),
		"declined\n[onceward]":  finding(nil, once.Final(errors.New("declined"))),
	} {
		inShop(t, func(s *shop) {
			c := s.connect(opts)
			c.leaveInDoubt()
			if left := s.pass(opts); left != 0 {
				s.Fatalf("%d keys are left", left)
			}
			s.wantText(c.call("pay", order7("k")), mention, "This is a replay")
		})
	}
}

func TestACallThatWaitsForInputIsNotReconciled(t *testing.T) {
	inShop(t, func(s *shop) {
		s.actsThenAsks()
		opts := finding(nil, errNoTrace)
		c := s.join(s.serve(opts), current, byHand)
		c.call("pay", order7("k"))
		time.Sleep(time.Hour)
		if left, again := s.pass(opts), c.call("pay", order7("k")); left != 1 || !again.NeedsInput() {
			s.Fatalf("%d keys are left, and a retry got %s", left, again.text)
		}
		s.wantCharge(c.continues("k", "half"), 2, false)
	})
}

func TestEachGuardedCallIsObservedOnce(t *testing.T) {
	inShop(t, func(s *shop) {
		var got []oncemcp.Outcome
		opts := finding(nil, errNoTrace)
		opts.Observe = func(o oncemcp.Outcome) { got = append(got, o) }
		c := s.connect(opts)
		c.leaveInDoubt()
		c.call("pay", order7("k"))
		c.call("balance", order7(""))
		c.call("refund", order7("r"))
		c.call("refund", order7("r"))
		if want := []oncemcp.Outcome{{Ran: true, InDoubt: true}, {Refusal: "in_doubt"}, {Ran: true}, {Replayed: true}}; !slices.Equal(got, want) {
			s.Errorf("got %+v", got)
		}
	})
}
