package sdktest

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/internal/testing/spans"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// These are the spans of a caller, which sends a request and then retries it in another trace.
const (
	firstTry  = "00-5e0c1a7d93b24f68a1c07be2d4f39a86-7c41e9b05a2d83f6-01"
	secondTry = "00-b7d2904e6a1f4c35880e5f3c9a7d1b42-19f3a6c8e0b7d524-01"
)

func spanOf(traceparent string) string { return traceparent[36:52] }

func wantOutline(t *testing.T, all []spans.Span, parent, pattern string) {
	t.Helper()
	if got := spans.Outline(all, spanOf(parent)); !regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), "…", ".*") + "$").MatchString(got) {
		t.Errorf("the trace is\n\t%s\nwant\n\t%s", got, pattern)
	}
}

// wantSpan checks that a traceparent is that of the named span, in the first try's trace.
func wantSpan(t *testing.T, all []spans.Span, traceparent, name string) {
	t.Helper()
	if !slices.ContainsFunc(all, func(s spans.Span) bool { return s.Name == name && traceparent == firstTry[:36]+s.ID+"-01" }) {
		t.Errorf("%q is not the traceparent of %s", traceparent, name)
	}
}

func run(t *testing.T, command ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "env", command...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v: %s", command, err, out)
	}
	return strings.TrimSpace(string(out))
}

// tracedProxy is a proxy before a service that notes the header of each request.
type tracedProxy struct {
	*testkit.Process
	address, data string
	seen          chan http.Header
}

func startTracedProxy(t *testing.T, command ...string) *tracedProxy {
	p := &tracedProxy{address: testkit.Addresses(t, 1)[0], data: t.TempDir(), seen: make(chan http.Header, 10)}
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.seen <- r.Header
		_, _ = io.WriteString(w, spans.Secret)
	}))
	t.Cleanup(service.Close)
	p.Process = startListening(t, "env", append(command, "proxy", "--upstream", service.URL, "--listen", p.address, "--data", p.data, "--namespace", "shop", "--single-tenant")...)
	return p
}

func (p *tracedProxy) pay(t *testing.T, key, traceparent string) {
	t.Helper()
	header := map[string]string{"Idempotency-Key": key, "Traceparent": traceparent, "Tracestate": "vendor=1"}
	if got := post("http://"+p.address+"/"+spans.Secret, header, spans.Secret); got != "200 "+spans.Secret {
		t.Fatalf("got %s", got)
	}
}

func (p *tracedProxy) stop(t *testing.T) {
	t.Helper()
	if code := p.Stop(syscall.SIGTERM); code != 0 {
		t.Errorf("the proxy exited with %d", code)
	}
}

func (p *tracedProxy) recorded(t *testing.T, key string) string {
	return run(t, binary(t), "lookup", "--data", p.data, "--namespace", "shop", "--field", "traceparent", "all/"+key)
}

func TestOneTraceShowsARequestItsClaimItsEffectAndItsCommit(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"http/protobuf", "http/json"} {
		c := startCollector(t)
		p := startTracedProxy(t, exporting(t, c.address, "OTEL_SERVICE_NAME=shop-proxy", "OTEL_EXPORTER_OTLP_PROTOCOL="+protocol)...)
		p.pay(t, spans.Secret, firstTry)
		p.pay(t, spans.Secret, secondTry)
		p.pay(t, "unsampled", "00-1"+firstTry[4:53]+"00")
		p.stop(t)

		all, upstream := c.received("shop-proxy", firstTry, secondTry), <-p.seen
		wantOutline(t, all, firstTry, "request:run(do:run(claim:claimed effect commit:ok))")
		wantOutline(t, all, secondTry, "request:replay(do:replay>do:run(claim:replay>do:run))")
		wantSpan(t, all, upstream.Get("Traceparent"), "onceward.effect")
		wantSpan(t, all, p.recorded(t, spans.Secret), "onceward.do")
		if state, unsampled := upstream.Get("Tracestate"), p.recorded(t, "unsampled"); state != "vendor=1" || unsampled != "" {
			t.Errorf("the service got the state %q, and a request that was not sampled left %q", state, unsampled)
		}
	}
}

func TestAProxyThatExportsNothingPassesTheTraceOnAndRecordsIt(t *testing.T) {
	t.Parallel()
	c := startCollector(t)
	for complaint, command := range map[string][]string{
		"":                             {binary(t)},
		`\"grpc\" is not supported`:    exporting(t, c.address, "OTEL_EXPORTER_OTLP_PROTOCOL=grpc"),
		`\"console\" is not supported`: exporting(t, c.address, "OTEL_TRACES_EXPORTER=console"),
	} {
		p := startTracedProxy(t, command...)
		p.pay(t, "k", firstTry)
		p.stop(t)
		if upstream, recorded := (<-p.seen).Get("Traceparent"), p.recorded(t, "k"); upstream != firstTry || recorded != firstTry {
			t.Errorf("the service got %q, and the record has %q", upstream, recorded)
		}
		if log := p.Output(); !strings.Contains(log, complaint) || strings.Contains(log, "no spans") != (complaint != "") || c.SpanCount() > 0 {
			t.Errorf("it exported %d spans, and logged: %s", c.SpanCount(), log)
		}
	}
}

func TestASilentCollectorHoldsUpNeitherRequestsNorTheExit(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0") // It accepts nothing, so an export waits for its timeout of an hour.
	check(t, err)
	defer silent.Close()
	p := startTracedProxy(t, exporting(t, silent.Addr().String(), "OTEL_EXPORTER_OTLP_TIMEOUT=3600000", "OTEL_BSP_EXPORT_TIMEOUT=3600000",
		"OTEL_BSP_MAX_EXPORT_BATCH_SIZE=1", "OTEL_BSP_MAX_QUEUE_SIZE=2", "OTEL_EXPORTER_OTLP_HEADERS=Bearer "+spans.Secret)...)
	for range 5 {
		p.pay(t, "k", firstTry)
	}
	began := time.Now()
	p.stop(t)
	if log := p.Output(); time.Since(began) > 20*time.Second || !strings.Contains(log, "were not exported") || !strings.Contains(log, "parse headers") || strings.Contains(log, spans.Secret) {
		t.Errorf("it took %s to exit, and logged: %s", time.Since(began), log)
	}
}

// newTracedTools returns a server whose tool answers with the trace that it was called in: that of its
// _meta, and then that of its HTTP request if it has one.
func newTracedTools() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "shop"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "pay"}, func(_ context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		text, _ := req.Params.Meta["traceparent"].(string)
		if req.Extra != nil && req.Extra.Header != nil {
			text += " " + req.Extra.Header.Get("Traceparent")
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}, &mcp.TextContent{Text: spans.Secret}}}, nil, nil
	})
	return server
}

func init() {
	if os.Getenv("SDKTEST_TRACED_TOOLS") != "" {
		_ = newTracedTools().Run(context.Background(), &mcp.StdioTransport{})
		os.Exit(0)
	}
}

// payTwice calls the tool in the first try's trace and retries in the second's. It returns the traces that the tool saw.
func payTwice(t *testing.T, transport mcp.Transport) []string {
	t.Helper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(t.Context(), transport, nil)
	check(t, err)
	var seen string
	for _, parent := range []string{firstTry, secondTry} {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Meta: mcp.Meta{"traceparent": parent}, Name: "pay", Arguments: map[string]string{"idempotency_key": spans.Secret}})
		check(t, err)
		if parent == firstTry {
			seen = result.Content[0].(*mcp.TextContent).Text
		}
	}
	check(t, session.Close())
	return strings.Split(seen, " ")
}

func TestTheMCPGuardCarriesATraceOverEachTransport(t *testing.T) {
	t.Parallel()
	tools := newTracedTools()
	upstream := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools }, &mcp.StreamableHTTPOptions{Stateless: true}))
	t.Cleanup(upstream.Close)
	for name, call := range map[string]func(t *testing.T, guard []string) []string{
		"stdio": func(t *testing.T, guard []string) []string {
			return payTwice(t, &mcp.CommandTransport{Command: exec.Command("env", append(guard, "--", "env", "SDKTEST_TRACED_TOOLS=1", os.Args[0])...)})
		},
		"stdio to HTTP": func(t *testing.T, guard []string) []string {
			return payTwice(t, &mcp.CommandTransport{Command: exec.Command("env", append(guard, "--upstream", upstream.URL)...)})
		},
		"HTTP": func(t *testing.T, guard []string) []string {
			address := testkit.Addresses(t, 1)[0]
			defer startListening(t, "env", append(guard, "--upstream", upstream.URL, "--listen", address, "--single-tenant")...).Stop(syscall.SIGTERM)
			return payTwice(t, &mcp.StreamableClientTransport{Endpoint: "http://" + address})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, seen := range call(t, []string{binary(t), "mcp", "--data", t.TempDir(), "--namespace", "shop"}) {
				if seen != firstTry {
					t.Errorf("behind a guard that exports nothing, the tool saw %q", seen)
				}
			}
			c := startCollector(t)
			seen := call(t, append(exporting(t, c.address), "mcp", "--data", t.TempDir(), "--namespace", "shop"))
			all := c.received("onceward", firstTry, secondTry)
			wantOutline(t, all, firstTry, "request:run(do:run(claim:claimed effect(…) commit:ok)…)")
			wantOutline(t, all, secondTry, "request:replay(do:replay>do:run(claim:replay>do:run)…)")
			for _, traceparent := range seen {
				wantSpan(t, all, traceparent, "onceward.effect")
			}
		})
	}
}

func TestTheMCPGuardTakesATraceFromTheHeaderIfMetaHasNone(t *testing.T) {
	t.Parallel()
	c, address, tools := startCollector(t), testkit.Addresses(t, 1)[0], newTracedTools()
	upstream := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools }, &mcp.StreamableHTTPOptions{Stateless: true}))
	defer upstream.Close()
	guard := startListening(t, "env", append(exporting(t, c.address),
		"mcp", "--data", t.TempDir(), "--namespace", "shop", "--upstream", upstream.URL, "--listen", address, "--single-tenant")...)
	header := map[string]string{"Traceparent": firstTry, "Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
	post("http://"+address, header, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"pay","arguments":{"idempotency_key":"k"}}}`)
	guard.Stop(syscall.SIGTERM)
	wantOutline(t, c.received("onceward", firstTry), firstTry, "request:run(do:run(claim:claimed effect(…) commit:ok)…)")
}

func TestAJobAndAReconcilerAreToldTheirTraces(t *testing.T) {
	t.Parallel()
	c, data := startCollector(t), t.TempDir()
	job := exec.CommandContext(t.Context(), "env", append(exporting(t, c.address, "TRACEPARENT="+firstTry),
		"run", "--data", data, "--key", spans.Secret, "--ttl", "1h", "--", "sh", "-c", `printf %s "$TRACEPARENT"; kill -KILL $$`)...)
	told, _ := job.Output() // The key is left in doubt.
	all := c.received("onceward", firstTry)
	wantOutline(t, all, firstTry, "do:doubt!in_doubt(claim:claimed effect abandon:ok)")
	wantSpan(t, all, string(told), "onceward.effect")

	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		told = []byte(r.Header.Get("Traceparent"))
		_, _ = io.WriteString(w, `{"verdict":"unknown"}`)
	}))
	reconcile := append(exporting(t, c.address), "reconcile", "--data", data, "--namespace", "run", "--once")
	_ = exec.CommandContext(t.Context(), "env", append(reconcile, "--url", service.URL)...).Run() // It is still in doubt.
	service.Close()
	out := run(t, append(reconcile, "--", "sh", "-c", `echo "$TRACEPARENT" >&2; echo '{"verdict":"done"}'`)...)
	all = c.received("onceward", firstTry, string(told), out)
	const doubt = ">do:doubt!in_doubt"
	const asked = doubt + "(lookup:ok reconcile(lookup:ok)" // The command first looks whether a tool's call waits for input.
	if got := spans.Outline(all, ""); got != "worker:unknown"+asked+") worker:done"+asked+" claim:claimed reconcile commit:ok)" {
		t.Errorf("the reconciler's traces are %s", got)
	}
}
