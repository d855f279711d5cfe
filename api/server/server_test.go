package server

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/client"
	"github.com/onceward/onceward/internal/proto/fault"
)

func TestWebPagesAreKeptOut(t *testing.T) {
	s := newSite(t)
	for _, headers := range [][]string{
		{"Origin", "https://shop.example"},
		{"Origin", "null"},
		{"Sec-Fetch-Site", "cross-site"},
	} {
		s.send("POST /v1/seal", `{"key":"k"}`, headers...).wantProblem(t, http.StatusForbidden, "forbidden", "cross-origin")
		s.send("GET /v1/lookup?key=k", ``, headers...).wantProblem(t, http.StatusForbidden, "forbidden", "cross-origin")
	}
	s.wantEmpty()
	for _, headers := range [][]string{{"Sec-Fetch-Site", "none"}, {"Origin", s.url}} {
		if got := s.send("GET /v1/lookup?key=k", ``, headers...); got.status != http.StatusOK {
			t.Errorf("%v: got %d %s", headers, got.status, got.body)
		}
	}
}

// A page that has pointed its own name at loopback is of the same origin as the store,
// so its GET has no header that gives it away, apart from Host.
func TestWithoutTokensEveryRequestMustNameThisMachine(t *testing.T) {
	s := newSite(t)
	for path, route := range s.handler.routes {
		for _, host := range []string{"rebound.example:7400", "localhost.example", "127.0.0.1.example"} {
			s.send(route.methods()[0]+" "+path, `{"key":"k"}`, "Host", host).wantProblem(t, 403, "forbidden", "onceward access add")
		}
	}
	s.wantEmpty()
	for _, host := range []string{"localhost", "LocalHost.:7400", "store.localhost:1", "127.0.0.1", "[::1]:7400", "0.0.0.0:7400"} {
		if got := s.send("GET /v1/status", "", "Host", host); got.status != http.StatusOK {
			t.Errorf("%s: got %d %s", host, got.status, got.body)
		}
	}
}

func TestARequestCanPinItsCluster(t *testing.T) {
	s, other := newSite(t), newSite(t)
	id := s.send("GET /livez", "").header.Get("Onceward-Cluster")
	if got := s.send("POST /v1/claim", `{"key":"k"}`, "Onceward-Cluster", id); id == "" || got.status != http.StatusCreated {
		t.Errorf("pinned to its own id %q: got %d %s", id, got.status, got.body)
	}
	other.send("POST /v1/claim", `{"key":"k"}`, "Onceward-Cluster", id).wantProblem(t, http.StatusServiceUnavailable, "unavailable", id)
	other.wantEmpty()
}

func TestDrainEndsWaitsAndNothingElse(t *testing.T) {
	s := newSite(t)
	token := s.send("POST /v1/claim", `{"key":"k","lease":"1h"}`).field("record", "token")
	waited := make(chan reply)
	go func() { waited <- s.send("GET /v1/lookup?key=k&wait=60s", "") }()
	s.handler.Drain()

	(<-waited).wantProblem(t, http.StatusServiceUnavailable, "unavailable", "shutting down")
	s.send("GET /readyz", "").wantProblem(t, http.StatusServiceUnavailable, "unavailable", "shutting down")
	if got := s.send("POST /v1/commit", `{"key":"k","token":`+token+`}`); got.status != http.StatusOK {
		t.Errorf("commit while draining: got %d %s", got.status, got.body)
	}
}

func TestMetricsCountOutcomes(t *testing.T) {
	s := newSite(t)
	s.send("POST /v1/claim", `{"key":"k"}`)
	s.send("POST /v1/batch", `{"ops":[{"op":"claim","key":"k"},{"op":"claim","key":"k"},{"op":"seal"}]}`)
	metrics := s.send("GET /metrics", "").body
	for _, line := range []string{
		`onceward_operations_total{op="claim",outcome="claimed"} 1`,
		`onceward_operations_total{op="claim",outcome="in_progress"} 2`,
		`onceward_records_pending 1`,
		`onceward_sync_duration_seconds_count 2`,
		`onceward_http_request_duration_seconds_count{path="/v1/claim",status="201"} 1`,
	} {
		if !strings.Contains(metrics, line+"\n") {
			t.Errorf("no line %s", line)
		}
	}
}

func TestAWrongPathOrMethodIsCountedWithoutItsText(t *testing.T) {
	s := newSite(t)
	s.send("GET /v1/misspelt", "")
	s.send("GET /v1/claim", "")
	metrics := s.send("GET /metrics", "").body
	for _, line := range []string{
		`onceward_http_requests_total{status="404"} 1`,
		`onceward_http_requests_total{status="405"} 1`,
		`onceward_http_request_duration_seconds_count{path="other",status="404"} 1`,
		`onceward_http_request_duration_seconds_count{path="/v1/claim",status="405"} 1`,
	} {
		if !strings.Contains(metrics, line+"\n") {
			t.Errorf("no line %s", line)
		}
	}
}

// Prometheus cannot see the step of a counter from absent to 1, so an alert would miss it.
func TestCountersExistBeforeTheirFirstEvent(t *testing.T) {
	metrics := newSite(t).send("GET /metrics", "").body
	for _, line := range []string{
		`onceward_operations_total{op="commit",outcome="stale"} 0`,
		`onceward_operations_total{op="claim",outcome="unavailable"} 0`,
		`onceward_http_requests_total{status="401"} 0`,
		`onceward_http_requests_total{status="507"} 0`,
	} {
		if !strings.Contains(metrics, line+"\n") {
			t.Errorf("no line %s", line)
		}
	}
}

// failing is a backend whose every call fails.
type failing struct {
	api.Backend
	err   func(context.Context) error
	calls int
}

// Identity changes with each call, as a node's does when it joins its cluster.
func (f *failing) Identity() api.Identity { return api.Identity{Cluster: strconv.Itoa(f.calls)} }

func (*failing) Close() error { return nil }

func (f *failing) Execute(ctx context.Context, _ []api.Op) ([]api.Result, error) {
	f.calls++
	return nil, f.err(ctx)
}

func TestAFailureIsPassedOnAndNothingMoreIsDone(t *testing.T) {
	for _, c := range []struct {
		err                 func(context.Context) error
		status              int
		applied, retryAfter string
	}{
		{func(context.Context) error { return fault.New(api.Overloaded, "full") }, 429, `"no"`, "1"},
		{func(ctx context.Context) error { <-ctx.Done(); return fault.Ended(ctx, api.AppliedUnknown) }, 503, `"unknown"`, ""},
	} {
		backend := &failing{err: c.err}
		store := api.NewStore(backend, api.StoreOptions{Timeout: api.MaxTTL})
		r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/v1/claim", strings.NewReader(`{"key":"k"}`))
		r.Header.Set("Onceward-Timeout", "1ms")
		w := httptest.NewRecorder()
		New(store, Options{}).ServeHTTP(w, r)
		_ = store.Close() // would wait for a withdrawal

		got := reply{w.Code, w.Header(), w.Body.String()}
		if got.status != c.status || got.field("applied") != c.applied || got.header.Get("Retry-After") != c.retryAfter || backend.calls != 1 {
			t.Errorf("got %+v after %d calls; want %d, applied %s, after one", got, backend.calls, c.status, c.applied)
		}
		if got.header.Get("Onceward-Cluster") != "1" {
			t.Error("the reply names the cluster as it was before the call")
		}
	}
}

func TestAForeignHostIsRefusedFirstAndLearnsNothing(t *testing.T) {
	for _, opts := range []Options{{}, {Insecure: true}} {
		s := newSiteWith(t, opts)
		for _, line := range []string{"GET /v1/backup", "GET /nothing", "GET /v1/claim"} {
			got := s.send(line, "", "Host", "rebound.example")
			got.wantProblem(t, 403, "forbidden", "onceward access add")
			if h := got.header; h["Onceward-Cluster"] != nil || h["Onceward-Node"] != nil || h.Get("Onceward-Role") == string(api.RoleStandalone) {
				t.Errorf("%s, insecure %t: got %v", line, opts.Insecure, h)
			}
		}
	}
}

func TestWithTokensAReboundPageIsStillRefused(t *testing.T) {
	s := newSiteWith(t, Options{Authenticate: authenticate})
	s.send("GET /livez", "", "Origin", "http://rebound.example", "Host", "rebound.example").wantProblem(t, 403, "forbidden", "cross-origin")
}

func TestAGoClientShowsWhyItsHostWasRefused(t *testing.T) {
	handler := newSite(t).handler
	renamed := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Host = "store.example"
		handler.ServeHTTP(w, r)
	}))
	defer renamed.Close()
	store, err := client.Dial([]string{renamed.URL}, client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	_, err = store.List(t.Context(), api.List{AllNamespaces: true})
	if e, ok := errors.AsType[*api.Error](err); !ok || e.Code != api.Forbidden || !strings.Contains(e.Detail, "store.example") {
		t.Errorf("got %v", err)
	}
}
