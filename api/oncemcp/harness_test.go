package oncemcp_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/oncemcp"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestMain(m *testing.M) {
	testkit.KeepFilesInMemory()
	testkit.Main(m)
}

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
	synctest.Test(t, func(t *testing.T) { test(newShop(t)) })
}

func newShop(t *testing.T) *shop {
	store, err := engine.Open(t.TempDir(), engine.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	return &shop{T: t, store: store}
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

// The revisions of the protocol that the tests speak.
const (
	current = "2026-07-28"
	older   = "2025-06-18"
)

// serve returns a server on the shop's store.
func (s *shop) serve(opts oncemcp.Options) *mcp.Server {
	s.Helper()
	if opts.Scope == nil {
		opts.Scope = oncemcp.SingleTenant
	}
	opts.Namespace = cmp.Or(opts.Namespace, "mcp")
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	guard, err := oncemcp.New(s.store, opts)
	if err != nil {
		s.Fatal(err)
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "shop"}, &mcp.ServerOptions{PageSize: 2})
	server.AddReceivingMiddleware(guard)
	mcp.AddTool(server, &mcp.Tool{Name: "pay"}, s.act)
	mcp.AddTool(server, &mcp.Tool{Name: "refund", Annotations: &mcp.ToolAnnotations{Title: "Refund"}}, s.act)
	mcp.AddTool(server, &mcp.Tool{Name: "balance", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}, s.act)
	return server
}

// connect starts a server on the shop's store, and a client of it.
func (s *shop) connect(opts oncemcp.Options) client {
	s.Helper()
	return s.join(s.serve(opts), current, nil)
}

// join connects a client that speaks this revision to server.
func (s *shop) join(server *mcp.Server, revision string, opts *mcp.ClientOptions) client {
	s.Helper()
	serverEnd, clientEnd := mcp.NewInMemoryTransports()
	served, err := server.Connect(s.Context(), serverEnd, nil)
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { _ = served.Wait() })
	return s.dial(clientEnd, revision, opts)
}

func (s *shop) dial(transport mcp.Transport, revision string, opts *mcp.ClientOptions) client {
	s.Helper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, opts).Connect(s.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { _ = session.Close() })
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

// timeOut pays under key, and cancels it after a second as a client's timeout does.
func (c client) timeOut(key string) {
	c.Helper()
	impatient, cancel := context.WithTimeout(c.Context(), time.Second)
	defer cancel()
	c.wantError(c.callWith(impatient, &mcp.CallToolParams{Name: "pay", Arguments: json.RawMessage(order7(key))}), "the client threw")
	synctest.Wait()
}

// start makes a call in the background, and returns once every goroutine is blocked.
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

// list returns the records in a state, or all of them.
func (s *shop) list(state api.State) []api.Record {
	s.Helper()
	page, err := s.store.List(s.Context(), api.List{Namespace: "mcp", State: state})
	if err != nil {
		s.Fatal(err)
	}
	return page.Records
}

// resolve settles the only key in doubt as an operator does. With no result, it did not run.
func (s *shop) resolve(key, result string) {
	s.Helper()
	doubts := s.list(api.StateInDoubt)
	if len(doubts) != 1 || doubts[0].Key != key {
		s.Fatalf("these are in doubt: %+v; want only %s", doubts, key)
	}
	taken, _ := s.store.Claim(s.Context(), api.Claim{Namespace: "mcp", Key: key, Takeover: doubts[0].Token})
	var op api.Op = api.Release{Namespace: "mcp", Key: key, Token: taken.Record.Token}
	if result != "" {
		op = api.Commit{Namespace: "mcp", Key: key, Token: taken.Record.Token, Result: []byte(`{"onceward":1,"value":` + result + `}`)}
	}
	if answer, err := s.store.Do(s.Context(), op); err != nil || answer.Outcome != api.OK {
		s.Fatal(answer.Outcome, err)
	}
}
