package mcpwrap

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/guard/mcpguard"
)

func serveWithSDK() { _ = newSDKServer().Run(context.Background(), &mcp.StdioTransport{}) }

// newSDKServer returns a server whose tools ask a question. The tool pay acts before it asks,
// confirm acts afterwards, and effects says how often they have acted.
func newSDKServer() *mcp.Server {
	var effects atomic.Int64
	server := mcp.NewServer(&mcp.Implementation{Name: "bank"}, nil)
	add := func(tool *mcp.Tool, run func(*mcp.CallToolParamsRaw) *mcp.CallToolResult) {
		mcp.AddTool(server, tool, func(_ context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
			return run(req.Params), nil, nil
		})
	}
	question := mcp.InputRequestMap{"ok": &mcp.ElicitParams{Message: "All right?"}}
	add(&mcp.Tool{Name: "pay"}, func(params *mcp.CallToolParamsRaw) *mcp.CallToolResult {
		if params.RequestState != "" {
			return &mcp.CallToolResult{}
		}
		effects.Add(1)
		return &mcp.CallToolResult{RequestState: "paid", InputRequests: question}
	})
	add(&mcp.Tool{Name: "confirm"}, func(params *mcp.CallToolParamsRaw) *mcp.CallToolResult {
		if len(params.InputResponses) == 0 {
			return &mcp.CallToolResult{InputRequests: question}
		}
		effects.Add(1)
		return &mcp.CallToolResult{}
	})
	add(&mcp.Tool{Name: "effects", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}, func(*mcp.CallToolParamsRaw) *mcp.CallToolResult {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint(effects.Load())}}}
	})
	return server
}

// sdkClient is a client of the Go SDK, with a wrapper around [serveWithSDK].
type sdkClient struct {
	*rig
	session *mcp.ClientSession
}

// newSDKClient fails its first question with firstAnswer, and accepts the others. If
// firstAnswer is nil, it lacks elicitation.
func newSDKClient(t *testing.T, revision string, c mcpguard.Config, firstAnswer error) sdkClient {
	ours, in, out := newEnd(t)
	r := &rig{T: t, store: newStore(t), ended: make(chan error, 1)}
	guard := newGuard(t, r.store, c)
	go func() { r.ended <- Run(t.Context(), guard, exec.Command(os.Args[0], "sdk"), in, out) }()
	var options mcp.ClientOptions
	if asked := new(atomic.Bool); firstAnswer != nil {
		options.ElicitationHandler = func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			if !asked.Swap(true) {
				return nil, firstAnswer
			}
			return &mcp.ElicitResult{Action: "accept"}, nil
		}
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, &options).
		Connect(t.Context(), &mcp.IOTransport{Reader: ours.in, Writer: ours.out}, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errors.Join(session.Close(), <-r.ended) })
	return sdkClient{r, session}
}

// call returns the first text of the answer, or of the error.
func (c sdkClient) call(tool, key string) string {
	params := &mcp.CallToolParams{Name: tool}
	if key != "" {
		params.Arguments = map[string]string{"idempotency_key": key}
	}
	result, err := c.session.CallTool(c.Context(), params)
	if err != nil {
		return err.Error()
	} else if len(result.Content) == 0 {
		return ""
	}
	return result.Content[0].(*mcp.TextContent).Text
}

// want checks the state of the key a, and the number of effects.
func (c sdkClient) want(state api.State, effects string) {
	c.Helper()
	if got := c.call("effects", ""); got != effects || c.state("a") != state {
		c.Errorf("the key is %s after %s effects; want %s after %s", c.state("a"), got, state, effects)
	}
}

const olderRevision = "2025-06-18"

var errAway = errors.New("the user is away")

func TestTheGoSDKsRoundsActOnceThoughAQuestionGoesUnanswered(t *testing.T) {
	t.Parallel()
	c := newSDKClient(t, mcpguard.SessionlessRevision, mcpguard.Config{}, errAway)
	c.call("pay", "a")
	c.call("pay", "b")
	c.want(api.StateInDoubt, "1")
	c.call("pay", "a")
	c.want(api.StateCommitted, "1")
}

func TestAQuestionThatFailsWithinTheGoSDKLeavesTheCallInDoubt(t *testing.T) {
	t.Parallel()
	for name, answer := range map[string]error{
		"the client lacks elicitation":          nil,
		"it answers with an error":              errAway,
		"the SDK replaces the error's text":     &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound},
		"the error's code turns a request away": &jsonrpc.Error{Code: mcpguard.CodeMissingCapability},
	} {
		t.Run(name, func(t *testing.T) {
			c := newSDKClient(t, olderRevision, mcpguard.Config{}, answer)
			if said := c.call("pay", "a"); !strings.Contains(said, "in doubt") {
				t.Errorf("the model is told: %s", said)
			}
			c.call("pay", "a")
			c.call("pay", "b")
			c.want(api.StateInDoubt, "1")
		})
	}
}

func TestCleanErrorsReleasesAToolThatOnlyAskedAnOlderClient(t *testing.T) {
	t.Parallel()
	c := newSDKClient(t, olderRevision, mcpguard.Config{CleanErrors: []string{"confirm"}}, errAway)
	c.call("confirm", "a")
	c.want(api.StateReleased, "0")
	c.call("confirm", "a")
	c.want(api.StateCommitted, "1")
}

func TestAnErrorThatFollowsAQuestionDoesNotFreeTheKey(t *testing.T) {
	t.Parallel()
	r := newRig(t, mcpguard.Config{})
	r.listed()
	r.client.say(call(1, "pay", "a"))
	sent := r.server.hear("tools/call")
	r.server.say(`{"jsonrpc":"2.0","id":1,"method":"elicitation/create"}`)
	r.client.answer(r.client.hear("elicitation/create"), `"result":{"action":"accept"}`)
	r.server.hear("accept")
	r.server.answer(sent, `"error":{"code":-32042,"message":"sign in first"}`)
	r.client.hear("sign in first")
	r.gets(call(2, "pay", "b"), "in_doubt")
}
