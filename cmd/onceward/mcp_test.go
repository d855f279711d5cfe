package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestTheMCPGuardReconcilesInTheBackgroundAndCounts(t *testing.T) {
	t.Parallel()
	var reference atomic.Value
	server := mcp.NewServer(&mcp.Implementation{Name: "shop"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "pay"}, func(_ context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		reference.Store(req.Params.Meta["onceward/downstream-key"])
		return &mcp.CallToolResult{IsError: true, Meta: mcp.Meta{"onceward/verdict": "in_doubt"}}, nil, nil
	})
	mux := http.NewServeMux()
	mux.Handle("/mcp", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
	mux.HandleFunc("/reconcile", func(w http.ResponseWriter, r *http.Request) {
		if question, _ := io.ReadAll(r.Body); strings.Contains(string(question), reference.Load().(string)) {
			_, _ = io.WriteString(w, `{"verdict":"done","result":"paid as ch_1"}`)
		}
	})
	upstream, addrs := httptest.NewServer(mux), testkit.Addresses(t, 2)
	defer upstream.Close()
	guard := testkit.Start(t, binary, "mcp", "--data", t.TempDir(), "--namespace", "shop", "--single-tenant", "--listen", addrs[0],
		"--metrics-listen", addrs[1], "--upstream", upstream.URL+"/mcp", "--reconcile-url", upstream.URL+"/reconcile", "--settle", "100ms")
	testkit.Eventually(t, "it listens", func() bool { return strings.Contains(guard.Output(), "is listening") })
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: "http://" + addrs[0] + "/mcp"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	pay := func(key, mention string) {
		t.Helper()
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "pay", Arguments: map[string]string{"idempotency_key": key}})
		if err != nil || !strings.Contains(result.Content[0].(*mcp.TextContent).Text, mention) {
			t.Fatalf("got %+v, %v; want %s", result, err, mention)
		}
	}
	pay("k", "is finding out")
	testkit.Eventually(t, "the key is settled", func() bool { return strings.Contains(guard.Output(), "onceward: reconciled") })
	pay("fresh", "paid as ch_1")
	pay("", "needs the argument")
	awaitMetrics(t, addrs[1], `guard_runs_total.* 1`, `guard_doubts_total.* 1`, `guard_replays_total.* 1`,
		`guard_refusals_total.code="key_missing",.* 1`, `guard_reconciler_answers_total.*"done". 1`)
}
