package oncemcp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/api/oncemcp"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// loseAnswer lets a payment under the key "a" finish after its client has timed out.
func (c client) loseAnswer() {
	c.Helper()
	c.takes(2 * time.Second)
	c.timeOut("a")
	time.Sleep(time.Minute)
}

func TestAFreshKeyAfterATimeoutGetsTheFirstAnswer(t *testing.T) {
	for _, revision := range []string{current, older} {
		inShop(t, func(s *shop) {
			s.join(s.serve(oncemcp.Options{}), revision, nil).loseAnswer()
			c := s.join(s.serve(oncemcp.Options{}), revision, nil) // Another process has only the store to go by.
			s.wantCharge(c.call("pay", `{"idempotency_key":"b","cents":42e2,"order":"7"}`), 1, true)
			s.wantEffects(1)

			s.wantCharge(c.call("pay", order7("on purpose")), 2, false)
			s.wantCharge(c.call("pay", order7("b")), 1, true)
		})
	}
}

func TestAFreshKeyWaitsForARunningCallOrIsRefused(t *testing.T) {
	inShop(t, func(s *shop) {
		s.takes(once.DefaultWait * 3 / 2)
		c := s.connect(oncemcp.Options{})
		c.timeOut("a")
		s.wantRefusal(c.call("pay", order7("b")), "in_progress", `"a"`)
		waiter := c.start("pay", order7("b"))
		if running := s.list(api.StatePending); len(running) != 1 {
			s.Errorf("a crash would leave these in doubt: %+v", running)
		}
		s.wantCharge(<-waiter, 1, true)
		s.wantEffects(1)
	})
}

func TestIdenticalCallsAtOnceMakeOneEffect(t *testing.T) {
	inShop(t, func(s *shop) {
		s.takes(time.Second)
		clients, answers := []client{s.connect(oncemcp.Options{}), s.connect(oncemcp.Options{})}, make(chan answer, 40)
		for i := range cap(answers) {
			go func() { answers <- clients[i%2].call("pay", order7(fmt.Sprint(i))) }()
		}
		for range cap(answers) {
			got := <-answers
			s.wantCharge(got, 1, got.replayed())
		}
		s.wantEffects(1)
		synctest.Wait()
		s.wantCharge(clients[0].call("pay", order7("on purpose")), 2, false)
	})
}

func TestAnAnsweredCallRunsAgainAtOnce(t *testing.T) {
	inShop(t, func(s *shop) {
		c := s.connect(oncemcp.Options{})
		for n := 1; n <= 50; n++ {
			s.wantCharge(c.call("pay", order7(fmt.Sprint(n))), n, false)
		}
		time.Sleep(time.Second)
		if left := s.list(api.StateReleased); len(left) > 0 {
			s.Errorf("these were left behind: %+v", left)
		}
	})
}

func TestAnAnsweredCallRunsAgainAtOnceInAnotherProcess(t *testing.T) {
	inShop(t, func(s *shop) {
		other := s.connect(oncemcp.Options{})
		s.store = testkit.Intercept(s.store, func(ops []api.Op, send func() ([]api.Result, error)) ([]api.Result, error) {
			if claim, ok := ops[0].(api.Claim); ok && claim.TTL == api.MinDuration { // The news of a delivery is slow.
				time.Sleep(100 * time.Millisecond)
			}
			return send()
		})
		s.wantCharge(s.connect(oncemcp.Options{}).call("pay", order7("a")), 1, false)
		s.wantCharge(other.call("pay", order7("b")), 2, false)
		time.Sleep(time.Second) // The bubble must outlast the slow write.
	})
}

func TestEachWayOfGettingALostAnswerLetsTheCallRunAgain(t *testing.T) {
	for _, way := range [][2]string{{"pay", "a"}, {"pay", "b"}, {oncemcp.StatusTool, "a"}, {oncemcp.StatusTool, "b"}} {
		inShop(t, func(s *shop) {
			c := s.connect(oncemcp.Options{})
			c.loseAnswer()
			s.loseAnswers().timeOut("b") // So b holds a copy of the answer, and the client has neither.
			s.wantText(c.call(way[0], order7(way[1])), `{"charge":1}`)
			s.wantEffects(1)
			synctest.Wait()
			s.wantCharge(s.connect(oncemcp.Options{}).call("pay", order7("c")), 2, false)
		})
	}
}

// loseAnswers returns a client that times out on each call, because its answer is held up after it
// has left the guard.
func (s *shop) loseAnswers() client {
	server := s.serve(oncemcp.Options{})
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			if method != "tools/call" {
				return next(ctx, method, req)
			}
			// To the guard, the answer has been written once this context has ended.
			written, done := context.WithCancel(ctx)
			result, err := next(written, method, req)
			done()
			<-ctx.Done()
			return result, err
		}
	})
	return s.join(server, current, nil)
}

func TestACancellationThatCrossesItsAnswerCounts(t *testing.T) {
	inShop(t, func(s *shop) {
		s.loseAnswers().timeOut("a")
		s.wantCharge(s.connect(oncemcp.Options{}).call("pay", order7("b")), 1, true)
	})
}

func TestACallInDoubtBlocksItsLikeUntilOneRecordIsSettled(t *testing.T) {
	for result, charge := range map[string]int{"": 2, `{"charge":1}`: 1} {
		inShop(t, func(s *shop) {
			c := s.connect(oncemcp.Options{TTL: time.Minute})
			s.failsOnce(context.DeadlineExceeded)
			c.call("pay", order7("a"))
			time.Sleep(time.Hour)
			s.wantCharge(c.call("refund", order7("sweeps the outbox")), 2, false)
			s.effects.Add(-1)
			s.wantRefusal(c.call("pay", order7("b")), "in_doubt", `"a" is in doubt`)

			s.resolve("a", result)
			s.wantCharge(c.call("pay", order7("b")), charge, result != "")
			s.wantCharge(c.call("pay", order7("c")), charge+1, false)
		})
	}
}

func TestALostFailureIsReplayedToAFreshKey(t *testing.T) {
	for _, opts := range []oncemcp.Options{{}, byOrder} {
		inShop(t, func(s *shop) {
			c := s.connect(opts)
			s.failsOnce(once.Final(errThrew))
			c.loseAnswer()
			for range 2 {
				s.wantError(c.call("pay", order7("b")), errThrew.Error(), "This is a replay", "The action failed")
			}
			s.wantCharge(c.call("pay", order7("c")), 2, false)
		})
	}
}

func TestALostAnswerThatWasNotKeptIsDoneForAFreshKeyToo(t *testing.T) {
	inShop(t, func(s *shop) {
		s.answersOnce(&mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: strings.Repeat("x", api.MaxResultBytes)}}}, nil)
		s.loseAnswers().timeOut("a")
		c := s.connect(oncemcp.Options{})
		for range 2 {
			s.wantError(c.call("pay", order7("b")), "Done, result not kept")
		}
		s.wantEffects(0)
	})
}

func TestALostAnswerHoldsUpOnlyAnIdenticalCall(t *testing.T) {
	inShop(t, func(s *shop) {
		c := s.connect(oncemcp.Options{})
		c.loseAnswer()
		bob := s.connect(oncemcp.Options{Scope: func(*mcp.CallToolRequest) (string, error) { return "bob", nil }})
		s.wantCharge(bob.call("pay", order7("b")), 2, false)
		s.wantCharge(c.call("refund", order7("c")), 3, false)
		s.wantCharge(c.call("pay", `{"order":"7","cents":1,"idempotency_key":"d"}`), 4, false)
		s.wantCharge(c.call("pay", order7("e")), 1, true)
	})
}

func TestOnlyAToolsOwnIdempotentHintExemptsIt(t *testing.T) {
	for schema, effects := range map[string]int64{
		`{"type":"object"}`: 2,
		`{"type":"object","properties":{"idempotency_key":{}}}`: 1, // Its hint is about the same key.
	} {
		inShop(t, func(s *shop) {
			server := s.serve(oncemcp.Options{})
			server.AddTool(&mcp.Tool{Name: "pay", InputSchema: json.RawMessage(schema), Annotations: &mcp.ToolAnnotations{IdempotentHint: true}},
				func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
					_, _, err := s.act(ctx, req, payment{})
					return nil, err
				})
			c := s.join(server, current, nil)
			c.loseAnswer()
			c.call("pay", order7("b"))
			s.wantEffects(effects)
		})
	}
}

func TestALostAnswerIsForgottenWithItsRecord(t *testing.T) {
	inShop(t, func(s *shop) {
		c := s.connect(oncemcp.Options{TTL: time.Hour})
		c.loseAnswer()
		time.Sleep(time.Hour)
		s.wantCharge(c.call("refund", order7("b")), 2, false)
		time.Sleep(time.Second)
		if left := s.list(""); len(left) != 1 {
			s.Errorf("the store has %+v", left)
		}
	})
}
