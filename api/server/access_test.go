package server

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/access"
	"github.com/onceward/onceward/api/client"
	"github.com/onceward/onceward/internal/proto/wire"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// A token here is its role, and is for the namespace "mine" unless it is an admin's.
func authenticate(token string) (access.Grant, bool) {
	role := access.Role(token)
	return access.Grant{Name: token, Role: role, Namespaces: []string{"mine"}, AllNamespaces: role == access.Admin}, role.Includes(access.Read)
}

func TestEachRouteNeedsItsRole(t *testing.T) {
	s := newSiteWith(t, Options{Authenticate: authenticate})
	least := map[string]int{"/livez": 0, "/readyz": 0, "/openapi.yaml": 0}
	for level, paths := range []string{
		1: "/metrics /v1/status /v1/members /v1/lookup /v1/list /v1/batch /v1/stream /v1/history /v1/events /v1/namespaces",
		2: "/v1/claim /v1/commit /v1/renew /v1/abandon /v1/release /v1/seal /v1/mark /v1/redact /v1/redact/many /v1/scrub",
		3: "/v1/purge /v1/namespaces/set /v1/namespaces/move /v1/reopen /v1/resume /v1/hash /v1/backup /v1/members/add /v1/members/move /v1/members/remove " +
			"/debug/pprof/profile /debug/pprof/allocs /debug/pprof/goroutine /debug/pprof/heap",
	} {
		for path := range strings.FieldsSeq(paths) {
			least[path] = level
		}
	}
	for path, route := range s.handler.routes {
		needs, listed := least[path]
		if !listed {
			t.Errorf("%s is not in this test", path)
		}
		method := route.methods()[len(route.methods())-1]
		for level, token := range []string{"unknown", "read", "write", "admin"} {
			target := strings.Replace(path, "/profile", "/profile?seconds=0", 1) // so that none is taken
			got := s.send(strings.Replace(method, "HEAD", "GET", 1)+" "+target, `{"namespace":"mine"}`, "Authorization", "bearer  "+token)
			switch refused := got.status == http.StatusUnauthorized || got.status == http.StatusForbidden; {
			case refused != (level < needs):
				t.Errorf("%s with %s: got %d %s", path, token, got.status, got.body)
			case refused && level == 0 && (got.status != http.StatusUnauthorized || got.header.Get("WWW-Authenticate") == ""):
				t.Errorf("%s: got %d %v", path, got.status, got.header)
			}
		}
	}
	s.send("POST /v1/claim", `{"key":"k"}`).wantProblem(t, 401, "unauthorized", "needs an access token")
}

func TestATokenKeepsToItsNamespaces(t *testing.T) {
	s := newSiteWith(t, Options{Authenticate: authenticate})
	as := func(token, line, body string) reply { return s.send(line, body, "Authorization", "Bearer "+token) }
	for _, kind := range wire.Kinds() {
		if kind != wire.Op_REOPEN { // It is for an admin, who has every namespace.
			as("write", "POST /v1/"+kind.Name(), `{"key":"k"}`).wantProblem(t, 403, "forbidden", `namespace "default"`)
		}
	}
	as("write", "GET /v1/lookup?namespace=yours&step=s", "").wantProblem(t, 403, "forbidden", `namespace "yours"`)
	as("write", "POST /v1/list", "").wantProblem(t, 403, "forbidden", `namespace "default"`)
	as("write", "POST /v1/list", `{"namespace":"mine","all_namespaces":true}`).wantProblem(t, 403, "forbidden", "all namespaces")

	for token, want := range map[string]string{"read": "forbidden forbidden ok", "write": "forbidden claimed ok"} {
		store, err := client.Dial([]string{s.url}, client.Options{AccessToken: token + "\n"})
		if err != nil {
			t.Fatal(err)
		}
		defer store.Close()
		results, err := store.Batch(t.Context(), api.Mark{Namespace: "yours", Key: "k"}, api.Mark{Namespace: "mine", Key: "k"}, api.Lookup{Namespace: "mine", Key: "k"})
		var got []string
		for _, r := range results {
			got = append(got, string(r.Outcome)+string(cmp.Or(r.Err, new(api.Error)).Code))
		}
		if err = cmp.Or(err, store.Admin().Ready(t.Context())); err != nil || strings.Join(got, " ") != want {
			t.Errorf("with %s: got %v, %v; want %s", token, got, err, want)
		}
	}
	if got := as("admin", "POST /v1/list", `{"all_namespaces":true}`); strings.Count(got.body, `"key"`) != 1 {
		t.Errorf("the store holds %s", got.body)
	}
}

func TestOnlyAnAdminReopensAKey(t *testing.T) {
	s := newSiteWith(t, Options{Authenticate: authenticate})
	as := func(token, line, body string) reply { return s.send(line, body, "Authorization", "Bearer "+token) }
	token := as("write", "POST /v1/mark", `{"namespace":"mine","key":"k"}`).field("record", "token")
	fields := `"namespace":"mine","key":"k","note":"why","token":` + token
	batch := `{"ops":[{"op":"reopen",` + fields + `},{"op":"lookup","namespace":"mine","key":"k"}]}`

	as("write", "POST /v1/reopen", "{"+fields+"}").wantProblem(t, 403, "forbidden", "needs admin")
	if got := as("write", "POST /v1/batch", batch).body; !strings.Contains(got, "needs admin") || !strings.Contains(got, `"committed"`) {
		t.Errorf("a writer's batch: got %s", got)
	}
	if got := as("admin", "POST /v1/batch", batch).body; strings.Count(got, `"released"`) != 2 {
		t.Errorf("an admin's batch: got %s", got)
	}
}

func TestBeyondLoopbackItNeedsBothGuardsOrToBeInsecure(t *testing.T) {
	for _, c := range []struct {
		opts   Options
		scheme string
		want   int
	}{
		{Options{}, "https", 403},
		{Options{Authenticate: authenticate}, "http", 403},
		{Options{Authenticate: authenticate}, "https", 200},
		{Options{Insecure: true}, "http", 200},
	} {
		ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)})
		r, w := httptest.NewRequestWithContext(ctx, http.MethodGet, c.scheme+"://store/v1/status", nil), httptest.NewRecorder()
		r.Header.Set("Authorization", "Bearer read")
		if newSiteWith(t, c.opts).handler.ServeHTTP(w, r); w.Code != c.want {
			t.Errorf("%+v: got %d %s", c, w.Code, w.Body)
		}
	}
}

func TestACallerWithNoTokenCannotHoldAConnectionByItsBody(t *testing.T) {
	s := newSiteWith(t, Options{Authenticate: authenticate})
	for _, line := range []string{"POST /v1/claim", "GET /livez"} {
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1\r\n\r\n", line)
		_ = conn.SetDeadline(time.Now().Add(testkit.Timeout))
		if _, err := io.ReadAll(conn); err != nil {
			t.Errorf("%s: %v", line, err)
		}
	}
}
