package oncemcp_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/api/oncehttp"
	"github.com/onceward/onceward/api/oncemcp"
)

var errThrew = errors.New("charged, then threw")

// failsOnce makes the next call fail after its effect.
func (s *shop) failsOnce(err error) {
	s.after = func(context.Context) error { s.after = nil; return err }
}

// answersOnce makes the next call answer in place of its effect.
func (s *shop) answersOnce(result *mcp.CallToolResult, err error) {
	s.before = func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		s.before = nil
		return result, err
	}
}

func TestAnErrorIsReplayedUnderItsKeyAndACorrectionTakesANewOne(t *testing.T) {
	for _, err := range []error{errThrew, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: errThrew.Error()}} {
		inShop(t, func(s *shop) {
			c := s.connect(oncemcp.Options{})
			s.failsOnce(err)
			s.wantError(c.call("pay", order7("k")), errThrew.Error(), "may have acted")
			s.wantError(c.call("pay", order7("k")), errThrew.Error(), "This is a replay", "may have acted", "use a new idempotency_key")
			s.wantEffects(1)
			s.wantCharge(c.call("pay", `{"order":"7","cents":1,"idempotency_key":"corrected"}`), 2, false)
		})
	}
}

func TestAnErrorOnAStepIsInDoubtUntilAnOperatorSays(t *testing.T) {
	inShop(t, func(s *shop) {
		c := s.connect(byOrder)
		s.failsOnce(errThrew)
		s.wantError(c.call("pay", order7("k")), errThrew.Error(), "not known whether", `"k" is in doubt`)
		s.wantRefusal(c.call("pay", order7("k")), "in_doubt", "Do not try it again")
		s.wantRefusal(c.call("pay", `{"order":"7","cents":1}`), "step_held", `"k" is in doubt`)
		s.wantEffects(1)

		s.resolve("k", "")
		s.wantCharge(c.call("pay", `{"order":"7","cents":1}`), 2, false)
	})
}

func TestAToolCanSayWhatItsErrorMeans(t *testing.T) {
	saying := func(verdict string) *mcp.CallToolResult {
		return &mcp.CallToolResult{IsError: true, Meta: mcp.Meta{"onceward/verdict": verdict}}
	}
	for name, c := range map[string]struct {
		clean  []string
		result *mcp.CallToolResult
		err    error
		want   api.State
		says   string
	}{
		"by its error":   {err: once.DidNotRun(errThrew), want: api.StateReleased, says: "Nothing happened"},
		"by a final one": {err: once.Final(errThrew), want: api.StateCommitted, says: "The action failed"},
		"by an option":   {clean: []string{"pay"}, err: errThrew, want: api.StateReleased, says: "Nothing happened"},
		"by _meta":       {result: saying("not_run"), want: api.StateReleased, says: "Nothing happened"},
		"by a typo":      {clean: []string{"pay"}, result: saying("notrun"), want: api.StateInDoubt, says: "in doubt"},
		"by a timeout":   {clean: []string{"pay"}, err: context.DeadlineExceeded, want: api.StateInDoubt, says: "in doubt"},
	} {
		t.Run(name, func(t *testing.T) {
			inShop(t, func(s *shop) {
				agent := s.connect(oncemcp.Options{Steps: byOrder.Steps, CleanErrors: c.clean})
				s.answersOnce(c.result, c.err)
				if s.wantError(agent.call("pay", order7("k")), c.says); s.record("k").State != c.want {
					s.Fatalf("the key is %s", s.record("k").State)
				}
				if corrected := agent.call("pay", `{"order":"7","cents":1}`); corrected.IsError != (c.want == api.StateInDoubt) {
					s.Errorf("corrected arguments got %s", corrected.text)
				}
			})
		})
	}
}

func TestASpellingOfAVerdictMeansTheSameAsInHTTP(t *testing.T) {
	for spelling, want := range map[string]api.State{
		"not run": api.StateReleased, "Not-Run": api.StateReleased, "NOT_RUN": api.StateReleased,
		"Final": api.StateCommitted, "in doubt": api.StateInDoubt, "nonsense": api.StateInDoubt,
		// The guards use these words themselves, but a tool or a handler may not.
		"transient": api.StateInDoubt, "waiting": api.StateInDoubt, "unclear": api.StateInDoubt,
	} {
		inShop(t, func(s *shop) {
			s.answersOnce(&mcp.CallToolResult{IsError: true, Meta: mcp.Meta{"onceward/verdict": spelling}}, nil)
			s.connect(oncemcp.Options{}).call("pay", order7("k"))

			guard, err := oncehttp.New(s.store, oncehttp.Options{Scope: oncehttp.SingleTenant, Namespace: "mcp", Logger: slog.New(slog.DiscardHandler)})
			if err != nil {
				s.Fatal(err)
			}
			request := httptest.NewRequest(http.MethodPost, "/pay", nil)
			request.Header.Set("Idempotency-Key", "k")
			guard.Wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Onceward-Verdict", spelling)
				w.WriteHeader(http.StatusBadRequest)
			})).ServeHTTP(httptest.NewRecorder(), request)

			if inMCP, inHTTP := s.record("k").State, s.record("all/k").State; inMCP != want || inHTTP != want {
				s.Errorf("%q leaves the key %s in MCP and %s in HTTP; want %s", spelling, inMCP, inHTTP, want)
			}
		})
	}
}

func TestAToolThatIsCutOffIsInDoubt(t *testing.T) {
	inShop(t, func(s *shop) {
		s.after = func(ctx context.Context) error { <-ctx.Done(); return errThrew }
		c := s.connect(oncemcp.Options{Timeout: time.Minute})
		s.wantError(c.call("pay", order7("k")), "in doubt")
		s.wantRefusal(c.call("pay", order7("k")), "in_doubt")
		s.wantEffects(1)
	})
}

func TestAnErrorThatTurnsARequestAwayArrivesIntactAndFreesTheKey(t *testing.T) {
	for _, code := range []int64{mcp.CodeMissingRequiredClientCapabilities, mcp.CodeUnsupportedProtocolVersion, mcp.CodeURLElicitationRequired} {
		inShop(t, func(s *shop) {
			c, sent := s.connect(byOrder), &jsonrpc.Error{Code: code, Message: "no", Data: []byte(`{"supported":["1"]}`)}
			s.answersOnce(nil, sent)
			_, err := c.session.CallTool(s.Context(), &mcp.CallToolParams{Name: "pay", Arguments: json.RawMessage(order7("k"))})
			if got, _ := errors.AsType[*jsonrpc.Error](err); !reflect.DeepEqual(got, sent) {
				s.Errorf("the client got %#v", got)
			}
			s.wantCharge(c.call("pay", order7("k")), 1, false)
		})
	}
}

func TestAFailureThatFitsIsKeptWhole(t *testing.T) {
	inShop(t, func(s *shop) {
		c, long := s.connect(oncemcp.Options{}), strings.Repeat("<", api.MaxResultBytes-1000)
		s.answersOnce(&mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: long}}}, nil)
		c.call("pay", order7("k"))
		if again := c.call("pay", order7("k")); !again.replayed() || !strings.HasPrefix(again.text, long) {
			s.Errorf("the retry got %d bytes", len(again.text))
		}
	})
}

func TestAResultOverTheLimitReachesOnlyTheFirstCaller(t *testing.T) {
	inShop(t, func(s *shop) {
		c, long := s.connect(oncemcp.Options{}), strings.Repeat("x", api.MaxResultBytes)
		s.answersOnce(&mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: long}}}, nil)
		if first := c.call("pay", order7("k")); first.IsError || first.text != long {
			s.Errorf("the first caller got %d bytes", len(first.text))
		}
		s.wantError(c.call("pay", order7("k")), "Done, result not kept", "Do not repeat")
		s.wantEffects(0)
	})
}

func TestAFailureOverTheLimitIsStillAFailure(t *testing.T) {
	inShop(t, func(s *shop) {
		c, long := s.connect(oncemcp.Options{}), []mcp.Content{&mcp.TextContent{Text: strings.Repeat("x", api.MaxResultBytes)}}
		for key, result := range map[string]*mcp.CallToolResult{
			"error": {Content: long, IsError: true},
			"final": {Content: long, Meta: mcp.Meta{"onceward/verdict": "final"}},
		} {
			s.answersOnce(result, nil)
			c.call("pay", order7(key))
			s.wantError(c.call("pay", order7(key)), "only repeat this error")
			s.wantText(c.call(oncemcp.StatusTool, order7(key)), "ended with an error")
		}
	})
}

func TestAnOperatorsResultIsStructuredOnlyIfItFitsTheSchema(t *testing.T) {
	inShop(t, func(s *shop) {
		c := s.connect(oncemcp.Options{})
		settled := func(key, value string) answer {
			s.failsOnce(context.DeadlineExceeded)
			c.call("pay", order7(key))
			s.resolve(key, value)
			return c.call("pay", order7(key))
		}
		s.wantCharge(settled("fits", `{"charge":99}`), 99, true)
		s.wantError(settled("text", `"paid by phone"`), "paid by phone\n", "The action is done")
		s.wantError(settled("whole", `{"mcp_result":{"content":[{"type":"text","text":"paid"}]}}`), "paid\n", "The action is done")
	})
}

func TestTheStatusToolSaysWhetherAKeyRan(t *testing.T) {
	inShop(t, func(s *shop) {
		c := s.connect(oncemcp.Options{})
		ask := func(key, seal, state string, mentions ...string) {
			s.Helper()
			got := c.call(oncemcp.StatusTool, `{"idempotency_key":"`+key+`","seal":`+seal+`}`)
			if s.wantText(got, mentions...); got.IsError || got.Meta["onceward/state"] != state {
				s.Errorf("%s: got %s with %v", key, got.text, got.Meta)
			}
		}
		ask("late", "false", "absent", "No:", "could yet run")
		ask("late", `"true"`, "sealed", "No:", "nothing will")
		s.wantRefusal(c.call("pay", order7("late")), "sealed", "new key")
		s.wantRefusal(c.call(oncemcp.StatusTool, `{"idempotency_key":"k","seal":"yes"}`), "invalid")

		s.takes(time.Second)
		running := c.start("pay", order7("k"))
		ask("k", "true", "pending", "still running")
		<-running
		ask("k", "true", "committed", "Yes", `{"charge":1}`)

		s.failsOnce(context.DeadlineExceeded)
		c.call("pay", order7("lost"))
		ask("lost", "true", "in_doubt", "not known")
		ask("onceward_invented", "true", "absent", "not known")
		s.wantEffects(2)
	})
}

func TestWhatAToolAnswersIsNotLogged(t *testing.T) {
	inShop(t, func(s *shop) {
		var log strings.Builder
		opts := byOrder
		opts.Logger = slog.New(slog.NewTextHandler(&log, nil))
		s.failsOnce(errThrew)
		s.connect(opts).call("pay", order7("k"))
		if !strings.Contains(log.String(), "in_doubt") || strings.Contains(log.String(), errThrew.Error()) {
			s.Errorf("it logged %s", &log)
		}
	})
}
