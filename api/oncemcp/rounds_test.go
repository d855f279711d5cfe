package oncemcp_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/api/oncemcp"
)

var confirm = mcp.InputRequestMap{"ok": &mcp.ElicitParams{Message: "Go on?"}}

// agrees is a client whose user accepts every question, and byHand one that leaves
// the rounds to the test.
var (
	agrees = &mcp.ClientOptions{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		return &mcp.ElicitResult{Action: "accept"}, nil
	}}
	byHand = &mcp.ClientOptions{MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: true}}
)

// actsThenAsks gives a call two effects: one before its question, and one after.
func (s *shop) actsThenAsks() {
	s.before = func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if req.Params.RequestState != "" {
			time.Sleep(time.Second)
			return nil, nil
		}
		s.effects.Add(1)
		return &mcp.CallToolResult{InputRequests: confirm, RequestState: "half"}, nil
	}
}

func (c client) continues(key, state string) answer {
	return c.callWith(c.Context(), &mcp.CallToolParams{Name: "pay", Arguments: json.RawMessage(order7(key)), RequestState: state})
}

func TestOnlyTheMatchingContinuationGoesOn(t *testing.T) {
	for key, opts := range map[string]oncemcp.Options{"k": {}, "": byOrder} {
		inShop(t, func(s *shop) {
			s.actsThenAsks()
			c := s.join(s.serve(opts), current, byHand)
			for range 2 {
				if asked := c.call("pay", order7(key)); asked.RequestState != "half" || !asked.NeedsInput() || len(asked.InputRequests) != 1 {
					s.Fatalf("got %+v", asked.CallToolResult)
				}
			}
			s.wantRefusal(c.call("pay", order7("fresh")), "input_required", "Do not use another key")
			s.wantRefusal(c.continues(key, "forged"), "input_required")
			s.wantError(c.continues("fresh", "half"))
			s.wantText(c.call(oncemcp.StatusTool, order7(s.list(api.StateInDoubt)[0].Key)), "waiting for input")
			s.wantEffects(1)

			other, answers := s.join(s.serve(opts), current, byHand), make(chan answer, 5)
			for range cap(answers) {
				go func() { answers <- other.continues(key, "half") }()
			}
			for range cap(answers) {
				<-answers
			}
			s.wantCharge(c.continues(key, "half"), 2, true)
			s.wantCharge(c.call("pay", order7(key)), 2, true)
			s.wantEffects(2)
		})
	}
}

func TestARequestStateStartsNoCall(t *testing.T) {
	inShop(t, func(s *shop) {
		s.wantRefusal(s.connect(oncemcp.Options{}).continues("k", "half"), "invalid", "waiting for input")
		s.wantEffects(0)
	})
}

func TestAToolThatActedBeforeItsQuestionWentUnansweredDoesNotActAgain(t *testing.T) {
	for _, revision := range []string{current, older} {
		inShop(t, func(s *shop) {
			s.actsThenAsks()
			server := s.serve(oncemcp.Options{})
			mute := s.join(server, revision, nil)
			for _, key := range []string{"k", "k", "fresh"} {
				s.wantError(mute.call("pay", order7(key)))
			}
			c := s.join(server, revision, agrees)
			s.wantCharge(c.call("pay", order7("k")), 2, false)
			s.wantCharge(c.call("pay", order7("on purpose")), 4, false)
		})
	}
}

func TestAToolThatOnlyAskedLeavesItsKeyFree(t *testing.T) {
	for _, revision := range []string{current, older} {
		inShop(t, func(s *shop) {
			s.before = func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				if req.Params.InputResponses["ok"] == nil {
					return &mcp.CallToolResult{InputRequests: confirm}, nil
				}
				return nil, nil
			}
			server := s.serve(byOrder)
			if s.wantError(s.join(server, revision, nil).call("pay", order7("k"))); s.record("k").State != api.StateReleased {
				s.Fatalf("the key is %s", s.record("k").State)
			}
			s.wantCharge(s.join(server, revision, agrees).call("pay", order7("k")), 1, false)
		})
	}
}

func TestAToolCanSayInALaterRoundThatNothingHappened(t *testing.T) {
	inShop(t, func(s *shop) {
		c := s.join(s.serve(byOrder), current, byHand)
		s.answersOnce(&mcp.CallToolResult{RequestState: "confirm"}, nil)
		c.call("pay", order7("k"))
		s.answersOnce(nil, once.DidNotRun(errors.New("declined")))
		s.wantError(c.continues("k", "confirm"), "declined", "Nothing happened")
		s.wantCharge(c.call("pay", order7("another")), 1, false)
	})
}

//nolint:staticcheck // Roots and sampling are deprecated only for newer clients.
func TestAnOlderClientIsAskedEachKindOfQuestion(t *testing.T) {
	inShop(t, func(s *shop) {
		var got mcp.InputResponseMap
		s.before = func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			if got = req.Params.InputResponses; got != nil {
				return nil, nil
			}
			return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{
				"roots": &mcp.ListRootsParams{},
				"model": &mcp.CreateMessageParams{MaxTokens: 1, Messages: []*mcp.SamplingMessage{{Role: "user", Content: &mcp.TextContent{Text: "echo"}}}},
			}}, nil
		}
		c := s.join(s.serve(oncemcp.Options{}), older, &mcp.ClientOptions{
			CreateMessageHandler: func(_ context.Context, req *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
				return &mcp.CreateMessageResult{Role: "assistant", Content: req.Params.Messages[0].Content}, nil
			},
		})
		s.wantCharge(c.call("pay", order7("k")), 1, false)
		if said := got["model"].(*mcp.CreateMessageWithToolsResult).Content[0].(*mcp.TextContent); said.Text != "echo" || got["roots"] == nil {
			s.Errorf("the tool got %v", got)
		}
	})
}
