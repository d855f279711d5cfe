package oncemcp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/oncemcp"
	"github.com/onceward/onceward/engine"
)

type payment struct {
	Order string `json:"order"`
	Cents int64  `json:"cents"`
}

type receipt struct {
	Charge int64 `json:"charge"`
}

// shop is a server on a fake clock, whose tools pay and refund count their real
// effects. Its tool balance is read-only.
type shop struct {
	*testing.T
	store   *api.Store
	effects atomic.Int64

	// before, if set, runs in a tool before its effect, and after, after it.
	before func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error)
	after  func(context.Context) error
}

func inShop(t *testing.T, test func(s *shop)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		store, err := engine.Open(t.TempDir(), engine.Options{})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = store.Close() })
		test(&shop{T: t, store: store})
	})
}

func (s *shop) act(ctx context.Context, req *mcp.CallToolRequest, _ payment) (*mcp.CallToolResult, receipt, error) {
	if s.before != nil {
		if result, err := s.before(ctx, req); result != nil || err != nil {
			return result, receipt{}, err
		}
	}
	made := receipt{s.effects.Add(1)}
	if s.after != nil {
		return nil, made, s.after(ctx)
	}
	return nil, made, nil
}

var byOrder = oncemcp.Options{Steps: map[string][]string{"pay": {"order"}}}

type client struct {
	*shop
	session *mcp.ClientSession
}

// connect starts a server on the shop's store, and a client of it.
func (s *shop) connect(opts oncemcp.Options) client {
	s.Helper()
	if opts.Scope == nil {
		opts.Scope = oncemcp.SingleTenant
	}
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	guard, err := oncemcp.New(s.store, opts)
	if err != nil {
		s.Fatal(err)
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "shop"}, &mcp.ServerOptions{PageSize: 2})
	server.AddReceivingMiddleware(guard)
	mcp.AddTool(server, &mcp.Tool{Name: "pay"}, s.act)
	mcp.AddTool(server, &mcp.Tool{Name: "refund", Annotations: &mcp.ToolAnnotations{Title: "Refund"}}, s.act)
	mcp.AddTool(server, &mcp.Tool{Name: "balance", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}, s.act)

	serverEnd, clientEnd := mcp.NewInMemoryTransports()
	served, err := server.Connect(s.Context(), serverEnd, nil)
	if err != nil {
		s.Fatal(err)
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(s.Context(), clientEnd, nil)
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { _ = session.Close(); _ = served.Wait() })
	return client{s, session}
}

// order7 returns the arguments of the one payment that most tests need.
func order7(key string) string {
	if key == "" {
		return `{"order":"7","cents":4200}`
	}
	return fmt.Sprintf(`{"order":"7","cents":4200,"idempotency_key":%q}`, key)
}

type answer struct {
	*mcp.CallToolResult
	text string
}

func (c client) callWith(ctx context.Context, params *mcp.CallToolParams) answer {
	result, err := c.session.CallTool(ctx, params)
	if err != nil {
		return answer{&mcp.CallToolResult{IsError: true}, "the client threw: " + err.Error()}
	}
	var text []string
	for _, block := range result.Content {
		text = append(text, block.(*mcp.TextContent).Text)
	}
	return answer{result, strings.Join(text, "\n")}
}

func (c client) call(tool, arguments string) answer {
	return c.callWith(c.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
}

// start calls in the background, and returns once all is at rest.
func (c client) start(tool, arguments string) <-chan answer {
	done := make(chan answer, 1)
	go func() { done <- c.call(tool, arguments) }()
	synctest.Wait()
	return done
}

func (a answer) replayed() bool {
	return a.Meta["onceward/replayed"] == true && strings.Contains(a.text, "This is a replay")
}

func (s *shop) wantCharge(got answer, charge int, replayed bool) {
	s.Helper()
	want := fmt.Sprintf(`{"charge":%d}`, charge)
	structured, _ := json.Marshal(got.StructuredContent)
	if got.IsError || string(structured) != want || !strings.HasPrefix(got.text, want) || got.replayed() != replayed {
		s.Fatalf("got %s with %s and %v; want %s, replayed: %t", got.text, structured, got.Meta, want, replayed)
	}
}

// wantError checks that an answer is an error of text alone, which says these things.
func (s *shop) wantError(got answer, mentions ...string) {
	s.Helper()
	if !got.IsError || got.StructuredContent != nil {
		s.Fatalf("got %+v: %s", got.CallToolResult, got.text)
	}
	s.wantText(got, mentions...)
}

func (s *shop) wantText(got answer, mentions ...string) {
	s.Helper()
	for _, mention := range mentions {
		if !strings.Contains(got.text, mention) {
			s.Fatalf("%.1000q does not say %q", got.text, mention)
		}
	}
}

func (s *shop) wantRefusal(got answer, code string, mentions ...string) {
	s.Helper()
	if s.wantError(got, mentions...); got.Meta["onceward/refused"] != code {
		s.Fatalf("got %s with %v, want %s", got.text, got.Meta, code)
	}
}

func (s *shop) wantEffects(n int64) {
	s.Helper()
	if got := s.effects.Load(); got != n {
		s.Fatalf("there were %d effects, want %d", got, n)
	}
}

func (s *shop) record(key string) api.Record {
	s.Helper()
	found, err := s.store.Lookup(s.Context(), api.Lookup{Namespace: "mcp", Key: key})
	if err != nil {
		s.Fatal(err)
	}
	return found.Record
}
