package server

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
)

// site is the API on an embedded store of its own.
type site struct {
	t       *testing.T
	handler *Handler
	url     string
	client  *http.Client
}

func newSite(t *testing.T) *site { return newSiteWith(t, Options{}) }

func newSiteWith(t *testing.T, opts Options) *site {
	t.Helper()
	opts.Metrics = prometheus.NewRegistry()
	store, err := engine.Open(t.TempDir(), engine.Options{Metrics: opts.Metrics})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	return serve(t, store, opts)
}

func serve(t *testing.T, store *api.Store, opts Options) *site {
	handler := New(store, opts)
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return &site{t, handler, server.URL, http.DefaultClient}
}

type reply struct {
	status int
	header http.Header
	body   string
}

// request makes the request for a line such as "POST /v1/claim", as curl would.
// Headers are names and values in turn.
func (s *site) request(line, body string, headers ...string) *http.Request {
	s.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	r, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
	if err != nil {
		s.t.Fatal(err)
	}
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	r.Host = r.Header.Get("Host")
	return r
}

func (s *site) send(line, body string, headers ...string) reply {
	s.t.Helper()
	resp, err := s.client.Do(s.request(line, body, headers...))
	if err != nil {
		s.t.Error(err)
		return reply{}
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		s.t.Error(err)
	}
	return reply{resp.StatusCode, resp.Header, string(data)}
}

// field returns the JSON at a path of member names, or "" if there is none.
func (r reply) field(path ...string) string {
	value := json.RawMessage(r.body)
	for _, name := range path {
		var object map[string]json.RawMessage
		_ = json.Unmarshal(value, &object)
		value = object[name]
	}
	return string(value)
}

func (r reply) wantProblem(t *testing.T, status int, code, detail string) {
	t.Helper()
	var problem struct{ Code, Applied, Detail string }
	_ = json.Unmarshal([]byte(r.body), &problem)
	if r.status != status || r.header.Get("Content-Type") != "application/problem+json" ||
		problem.Code != code || problem.Applied != "no" || !strings.Contains(problem.Detail, detail) {
		t.Errorf("got %d %.300s; want %d, %s, not applied, and %q in the detail", r.status, r.body, status, code, detail)
	}
}

// wantEmpty checks that no request has left a record.
func (s *site) wantEmpty() {
	s.t.Helper()
	if records := s.send("POST /v1/list", `{"all_namespaces":true}`).field("records"); records != "[]" {
		s.t.Errorf("the store holds %.300s", records)
	}
}
