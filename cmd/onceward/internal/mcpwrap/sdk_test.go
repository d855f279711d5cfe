package mcpwrap

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/internal/mcpguard"
)

// serveWithSDK is a server whose tool acts, asks a question, and then says how often
// it has acted.
func serveWithSDK() {
	var effects atomic.Int64
	server := mcp.NewServer(&mcp.Implementation{Name: "bank"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "pay"}, func(_ context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		if req.Params.RequestState == "" {
			effects.Add(1)
			return &mcp.CallToolResult{RequestState: "paid", InputRequests: mcp.InputRequestMap{"ok": &mcp.ElicitParams{Message: "A receipt?"}}}, nil, nil
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint(effects.Load())}}}, nil, nil
	})
	_ = server.Run(context.Background(), &mcp.StdioTransport{})
}

func TestTheGoSDKsRoundsActOnceThoughAQuestionGoesUnanswered(t *testing.T) {
	for _, revision := range []string{"2026-07-28", "2025-06-18"} {
		ours, in, out := newEnd(t)
		guard, ended := newGuard(t, newStore(t), mcpguard.Config{}), make(chan error, 1)
		go func() { ended <- Run(t.Context(), guard, exec.Command(os.Args[0], "sdk"), in, out) }()
		var away atomic.Bool
		client := mcp.NewClient(&mcp.Implementation{Name: "agent"}, &mcp.ClientOptions{
			ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				if away.Load() {
					return nil, errors.New("the user is away")
				}
				return &mcp.ElicitResult{Action: "accept"}, nil
			},
		})
		session, err := client.Connect(t.Context(), &mcp.IOTransport{Reader: ours.in, Writer: ours.out}, &mcp.ClientSessionOptions{ProtocolVersion: revision})
		if err != nil {
			t.Fatal(err)
		}
		pay := func(key string) string {
			result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "pay", Arguments: map[string]string{"idempotency_key": key}})
			if err != nil || result.IsError {
				return "failed"
			}
			return result.Content[0].(*mcp.TextContent).Text
		}
		away.Store(true)
		first := pay("a")
		away.Store(false)
		pay("a")
		if got := fmt.Sprint([]string{first, pay("b"), pay("b")}); got != "[failed 2 2]" {
			t.Errorf("%s: got %s", revision, got)
		}
		if err := errors.Join(session.Close(), <-ended); err != nil {
			t.Error(err)
		}
	}
}
