package oncehttp_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/oncehttp"
	"github.com/onceward/onceward/engine"
)

// shop is the tests' fixture: an embedded store, and handlers that count their real effects.
type shop struct {
	testing.TB
	store   *api.Store
	effects atomic.Int64
}

func newShop(tb testing.TB) *shop {
	tb.Helper()
	store, err := engine.Open(tb.TempDir(), engine.Options{})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = store.Close() })
	return &shop{TB: tb, store: store}
}

// inShop runs test on a fake clock, which time.Sleep moves at no cost.
func inShop(t *testing.T, test func(s *shop)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(newShop(t)) })
}

// guard wraps handler in a guard. By default that has a single tenant, the namespace "http" and no
// log.
func (s *shop) guard(opts oncehttp.Options, handler http.HandlerFunc) http.Handler {
	s.Helper()
	if opts.Scope == nil {
		opts.Scope = oncehttp.SingleTenant
	}
	opts.Namespace = cmp.Or(opts.Namespace, "http")
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	guard, err := oncehttp.New(s.store, opts)
	if err != nil {
		s.Fatal(err)
	}
	return guard.Wrap(handler)
}

// charge has an effect, and answers with its number.
func (s *shop) charge(w http.ResponseWriter, _ *http.Request) {
	w.WriteHeader(http.StatusCreated)
	_, _ = fmt.Fprint(w, "ch_", s.effects.Add(1))
}

// answering has an effect, and answers with status.
func (s *shop) answering(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		s.effects.Add(1)
		w.WriteHeader(status)
	}
}

// request builds a request from a route such as "POST /charge", a body, and header lines.
func request(ctx context.Context, route, body string, header ...string) *http.Request {
	method, target, _ := strings.Cut(route, " ")
	r := httptest.NewRequestWithContext(ctx, method, target, strings.NewReader(body))
	for _, line := range header {
		name, value, _ := strings.Cut(line, ": ")
		r.Header.Add(name, value)
	}
	return r
}

const keyed = "Idempotency-Key: k"

type reply struct {
	status int
	header http.Header
	body   string
}

func serve(h http.Handler, r *http.Request) reply {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return reply{w.Code, w.Header(), w.Body.String()}
}

func (s *shop) send(h http.Handler, route, body string, header ...string) reply {
	return serve(h, request(s.Context(), route, body, header...))
}

// post sends the one request that most tests need.
func (s *shop) post(h http.Handler) reply { return s.send(h, "POST /charge", "", keyed) }

// start serves r in the background, and returns once every goroutine is blocked or done.
func (s *shop) start(h http.Handler, r *http.Request) <-chan reply {
	done := make(chan reply, 1)
	go func() { done <- serve(h, r) }()
	synctest.Wait()
	return done
}

func read(resp *http.Response, err error) (reply, error) {
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, resp.Header, string(body)}, err
}

func (r reply) replayed() bool { return r.header.Get("Idempotent-Replayed") == "true" }

func (s *shop) wantFirst(got reply, body string) {
	s.Helper()
	if got.status/100 != 2 || got.body != body || got.replayed() {
		s.Fatalf("got %.300v, want a first run with %.100q", got, body)
	}
}

func (s *shop) wantReplay(got reply, body string) {
	s.Helper()
	if got.status/100 != 2 || got.body != body || !got.replayed() {
		s.Fatalf("got %.300v, want a replay of %.100q", got, body)
	}
}

type problem struct {
	Status         int
	Type           string
	Title, Detail  string
	Code, Key      string
	OriginalStatus int `json:"original_status"`
	Error          struct{ Type, Code, Message string }
}

func (s *shop) wantRefusal(got reply, status int, code string) (p problem) {
	s.Helper()
	if err := json.Unmarshal([]byte(got.body), &p); err != nil || got.status != status || p.Code != code {
		s.Fatalf("got %.300v, want %d %s", got, status, code)
	}
	if got.header.Get("Content-Type") != "application/problem+json" || p.Status != status || p.Title == "" ||
		p.Detail == "" || p.Error.Message != p.Detail || p.Error.Type == "" || p.Error.Code == "" {
		s.Fatalf("%v is not both a problem and an error of Stripe's", got)
	}
	if got.header.Get("Cache-Control") != "no-store" || !strings.HasSuffix(p.Type, "middleware.md#refusals") || !strings.Contains(got.header.Get("Link"), p.Type) {
		s.Fatalf("%v may be cached, or does not link to its documentation", got)
	}
	return p
}

func (s *shop) wantEffects(n int64) {
	s.Helper()
	if got := s.effects.Load(); got != n {
		s.Fatalf("there were %d effects, want %d", got, n)
	}
}

// record looks up the record of a key in the single tenant's scope.
func (s *shop) record(key string) api.Record {
	s.Helper()
	answer, err := s.store.Lookup(s.Context(), api.Lookup{Namespace: "http", Key: "all/" + key})
	if err != nil {
		s.Fatal(err)
	}
	return answer.Record
}
