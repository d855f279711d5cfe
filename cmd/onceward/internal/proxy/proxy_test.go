package proxy

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/api/oncehttp"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/testing/restored"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// testProxy is a proxy on an embedded store.
type testProxy struct {
	*testing.T
	store *api.Store
	url   string
}

func newTestProxy(t *testing.T, upstream string, c Config) *testProxy {
	t.Helper()
	store, err := engine.Open(t.TempDir(), engine.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	return testProxyOn(t, store, upstream, c)
}

func testProxyOn(t *testing.T, store *api.Store, upstream string, c Config) *testProxy {
	t.Helper()
	var err error
	if c.Upstream, err = ParseUpstream(upstream); err != nil {
		t.Fatal(err)
	}
	c.Guard.Namespace, c.Guard.Scope, c.Guard.Logger = "http", oncehttp.SingleTenant, cmp.Or(c.Guard.Logger, slog.New(slog.DiscardHandler))
	handler, err := New(store, c)
	if err != nil {
		t.Fatal(err)
	}
	return &testProxy{t, store, serve(t, handler.ServeHTTP).URL}
}

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

// send returns the status and body, or the error. It never resends.
func (r *testProxy) send(ctx context.Context, route string, header ...string) string {
	method, target, _ := strings.Cut(route, " ")
	request, _ := http.NewRequestWithContext(ctx, method, r.url+target, nil)
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return fmt.Sprint(resp.StatusCode, " ", string(body), err)
}

func (r *testProxy) post(key string) string {
	return r.send(r.Context(), "POST /charge", oncehttp.KeyHeader, key)
}

func (r *testProxy) want(got, status, mention string) {
	r.Helper()
	if !strings.HasPrefix(got, status) || !strings.Contains(got, mention) {
		r.Fatalf("got %s, want %s with %s", got, status, mention)
	}
}

func (r *testProxy) record(key string) api.Record {
	r.Helper()
	answer, err := r.store.Lookup(r.Context(), api.Lookup{Namespace: "http", Key: "all/" + key})
	if err != nil {
		r.Fatal(err)
	}
	return answer.Record
}

func TestAServiceThatActsAndGivesNoResponseIsSentOneRequest(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*httptest.Server, http.ResponseWriter){
		"it drops the connection": func(*httptest.Server, http.ResponseWriter) {},
		"it dies":                 func(s *httptest.Server, _ http.ResponseWriter) { _ = s.Listener.Close() },
		"it stops in the body": func(_ *httptest.Server, w http.ResponseWriter) {
			_, _ = fmt.Fprint(w, "ch_")
			w.(http.Flusher).Flush()
		},
	} {
		t.Run(name, func(t *testing.T) {
			var effects atomic.Int64
			var service atomic.Pointer[httptest.Server]
			service.Store(serve(t, func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get(oncehttp.KeyHeader) == "k" {
					effects.Add(1)
					fail(service.Load(), w)
					panic(http.ErrAbortHandler)
				}
			}))
			r := newTestProxy(t, service.Load().URL, Config{})
			// These leave connections that a stock proxy would reuse, and then resend on.
			r.want(r.send(t.Context(), "GET /"), "200", "")
			r.want(r.post("earlier"), "200", "")

			if got := r.post("k"); strings.HasPrefix(got, "2") && !strings.HasSuffix(got, "unexpected EOF") {
				t.Errorf("the first caller got %s", got)
			}
			r.want(r.post("k"), "409", `"code":"in_doubt"`)
			if effects.Load() != 1 {
				t.Errorf("there were %d effects", effects.Load())
			}
		})
	}
}

func TestAKeyIsReleasedIfNothingWasSent(t *testing.T) {
	t.Parallel()
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	untrusted.StartTLS()
	defer untrusted.Close()
	for _, upstream := range []string{testkit.Addresses(t, 1)[0], untrusted.URL} {
		r := newTestProxy(t, upstream, Config{})
		r.want(r.post("k"), "502", `"code":"upstream_unreachable"`)
		if state := r.record("k").State; state != api.StateReleased {
			t.Errorf("%s: the key is %s", upstream, state)
		}
	}
}

func TestASilentServiceLeavesTheKeyInDoubtWhateverThePolicy(t *testing.T) {
	t.Parallel()
	service := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	lenient := func(int) oncehttp.Verdict { return oncehttp.NotRun }
	r := newTestProxy(t, service.URL, Config{Guard: oncehttp.Options{Timeout: time.Second, Policy: lenient}})
	r.want(r.post("k"), "502", `"code":"upstream_failed"`)
	r.want(r.post("k"), "409", `"code":"in_doubt"`)
}

func TestACallerThatLeavesDoesNotCancelTheService(t *testing.T) {
	t.Parallel()
	impatient, leave := context.WithCancel(t.Context())
	finish := make(chan struct{})
	var effects atomic.Int64
	r := newTestProxy(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if leave(); r.Method == http.MethodGet {
			return
		}
		select {
		case <-finish:
			_, _ = fmt.Fprint(w, "ch_", effects.Add(1))
		case <-r.Context().Done():
		}
	}).URL, Config{Guard: oncehttp.Options{Wait: 100 * time.Millisecond}})
	r.want(r.send(impatient, "POST /charge", oncehttp.KeyHeader, "k"), "context canceled", "")
	r.want(r.post("k"), "409", `"code":"in_progress"`)
	close(finish)
	testkit.Eventually(t, "it is settled", func() bool { return r.record("k").State != api.StatePending })
	r.want(r.post("k"), "200", "ch_1")
}

func TestTheServiceSeesTheRequestAndItsGrant(t *testing.T) {
	t.Parallel()
	r := newTestProxy(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(oncehttp.VerdictHeader, "final")
		w.WriteHeader(http.StatusInternalServerError)
		h := r.Header
		_, _ = fmt.Fprintln(w, r.RequestURI, h[oncehttp.KeyHeader], h[tokenHeader], h[downstreamKeyHeader], h["X-Forwarded-Proto"], h["X-Forwarded-For"])
	}).URL+"/base", Config{TrustForwarded: true})
	header := []string{oncehttp.KeyHeader, "k", tokenHeader, "forged", "X-Forwarded-Proto", "https", "X-Forwarded-For", "192.0.2.1"}

	got, record := r.send(t.Context(), "POST /a%2Fb?x=1;y", header...), r.record("k")
	grant := once.Grant{Namespace: record.Namespace, Key: record.Key}
	r.want(got, "500", fmt.Sprintf("/base/a%%2Fb?x=1;y [k] [%s] [%s] [https] [192.0.2.1, 127.0.0.1]", strconv.FormatUint(uint64(record.Token), 10), grant.DownstreamKey()))
	if record.State != api.StateCommitted {
		t.Errorf("the service's verdict left the key %s", record.State)
	}
	r.want(r.send(t.Context(), "GET /", header...), "500", "/base/ [k] [] [] ")
}

func TestARedirectDoesNotLeadAroundTheProxy(t *testing.T) {
	t.Parallel()
	for _, rewriteHost := range []bool{false, true} {
		var effects atomic.Int64
		r := newTestProxy(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/charge" {
				http.Redirect(w, r, "http://"+r.Host+"/charge/", http.StatusTemporaryRedirect)
			} else {
				effects.Add(1)
			}
		}).URL, Config{RewriteHost: rewriteHost})
		for range 2 {
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, r.url+"/charge", nil)
			request.Header.Set(oncehttp.KeyHeader, "k")
			resp, err := http.DefaultClient.Do(request)
			if err != nil || resp.Body.Close() != nil || resp.StatusCode != http.StatusOK || effects.Load() != 1 {
				t.Fatalf("after %d effects: %v, %v", effects.Load(), resp, err)
			}
		}
	}
}

func TestRequestsOverTheLimitAreRefused(t *testing.T) {
	t.Parallel()
	arrived, finish, first := make(chan struct{}), make(chan struct{}), make(chan string)
	r := newTestProxy(t, serve(t, func(http.ResponseWriter, *http.Request) { arrived <- struct{}{}; <-finish }).URL, Config{MaxInFlight: 1})
	go func() { first <- r.post("first") }()
	<-arrived
	got := r.post("second")
	close(finish)
	r.want(got, "503", `"code":"overloaded"`)
	r.want(<-first, "200", "")
}

func TestAStepInAHeaderGuardsAPut(t *testing.T) {
	t.Parallel()
	var effects atomic.Int64
	service := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, "ch_", effects.Add(1)) })
	steps, _ := ParseSteps(nil, nil, "Step")
	r := newTestProxy(t, service.URL, Config{StepHeader: "Step", Guard: oncehttp.Options{Step: steps.Of}})
	for range 2 {
		r.want(r.send(t.Context(), "PUT /charge", "Step", "pay"), "200", "ch_1")
	}
	r.want(r.send(t.Context(), "PUT /charge"), "200", "ch_2")
}

func TestAForwardedHeaderThatIsTheScopeReachesTheService(t *testing.T) {
	t.Parallel()
	service := serve(t, func(w http.ResponseWriter, r *http.Request) { _, _ = fmt.Fprint(w, r.Header["X-Forwarded-User"]) })
	r := newTestProxy(t, service.URL, Config{ScopeHeaders: []string{"x-forwarded-user"}})
	r.want(r.send(t.Context(), "GET /", "X-Forwarded-User", "alice"), "200", "[alice]")
}

func TestAPausedStoreReplaysAndForwardsNothingNew(t *testing.T) {
	t.Parallel()
	var effects atomic.Int64
	upstream := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, "ch_", effects.Add(1)) }).URL
	r := newTestProxy(t, upstream, Config{})
	first := r.send(t.Context(), "POST /charge", "Idempotency-Key", "k")
	r = testProxyOn(t, restored.From(t, r.store), upstream, Config{})
	if got := r.send(t.Context(), "POST /charge", "Idempotency-Key", "k"); got != first {
		t.Errorf("got %s, want %s", got, first)
	}
	got := r.send(t.Context(), "POST /charge", "Idempotency-Key", "new")
	if !strings.HasPrefix(got, "503 ") || !strings.Contains(got, `"code":"paused"`) || effects.Load() != 1 {
		t.Errorf("got %s, after %d effects", got, effects.Load())
	}
}
