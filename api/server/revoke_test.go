package server

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/access"
	"github.com/onceward/onceward/internal/base/membership"
	"github.com/onceward/onceward/internal/proto/fault"
)

const classified = "4242-4242"

// slow is a backend whose calls all wait until it is released, and then tell a secret.
type slow struct {
	api.Backend
	released chan struct{}
	calls    atomic.Int32
}

func (s *slow) wait(ctx context.Context) error {
	s.calls.Add(1)
	select {
	case <-s.released:
		return nil
	case <-ctx.Done():
		return fault.Ended(ctx, api.AppliedNo)
	}
}

func (*slow) Identity() api.Identity { return api.Identity{} }

func (s *slow) Execute(ctx context.Context, _ []api.Op) ([]api.Result, error) {
	return []api.Result{{Answer: api.Answer{Outcome: api.OK, Record: api.Record{Note: classified}}}}, s.wait(ctx)
}

func (s *slow) List(ctx context.Context, _ api.List) (api.Page, error) {
	return api.Page{Records: []api.Record{{Note: classified}}}, s.wait(ctx)
}

func (s *slow) Status(ctx context.Context) (api.Status, error) {
	return api.Status{Leader: classified}, s.wait(ctx)
}

func (s *slow) StateHash(ctx context.Context, _ uint64) (api.StateHash, error) {
	return api.StateHash{Hash: classified}, s.wait(ctx)
}

func (s *slow) ChangeMembers(ctx context.Context, _ membership.Change) ([]api.Member, error) {
	return []api.Member{{Name: classified}}, s.wait(ctx)
}

func (s *slow) Resume(ctx context.Context) error { return s.wait(ctx) }

func (s *slow) Backup(ctx context.Context, w *io.PipeWriter) error {
	err := s.wait(ctx)
	if err == nil {
		_, err = io.WriteString(w, classified)
	}
	return err
}

// underWay is a call whose token began as an admin's, and whose grant can be changed.
type underWay struct {
	slow
	grant atomic.Pointer[access.Grant]
	done  chan reply
}

func begin(t *testing.T, line string, body io.Reader) *underWay {
	u := &underWay{slow: slow{released: make(chan struct{})}, done: make(chan reply, 1)}
	u.grant.Store(&access.Grant{Role: access.Admin, AllNamespaces: true})
	handler := New(api.NewStore(&u.slow, api.StoreOptions{Timeout: time.Hour}), Options{Authenticate: func(string) (access.Grant, bool) {
		grant := u.grant.Load()
		return *grant, grant.Role != ""
	}})
	method, path, _ := strings.Cut(line, " ")
	r, w := httptest.NewRequestWithContext(t.Context(), method, path, body), httptest.NewRecorder()
	r.Header.Set("Authorization", "Bearer token")
	go func() {
		defer func() {
			_ = recover() // A backup that has begun is broken off by a panic.
			u.done <- reply{w.Code, w.Header(), w.Body.String()}
		}()
		handler.ServeHTTP(w, r)
	}()
	synctest.Wait()
	return u
}

var (
	removed   = access.Grant{}
	reader    = access.Grant{Role: access.Read, Namespaces: []string{"default"}}
	elsewhere = access.Grant{Role: access.Write, Namespaces: []string{"other"}}
)

func TestNothingIsGivenToACallWhoseTokenNoLongerPermitsIt(t *testing.T) {
	for _, c := range []struct {
		line, body string
		becomes    access.Grant
		status     int
		applied    string
	}{
		{"GET /v1/lookup?key=k&wait=60s", ``, removed, 401, `"no"`},
		{"GET /v1/lookup?key=k&wait=60s", ``, elsewhere, 403, `"no"`},
		{"GET /v1/lookup?key=k&wait=60s", ``, reader, 200, ``},
		{"POST /v1/commit", `{"key":"k","token":1}`, reader, 403, `"unknown"`},
		{"POST /v1/batch", `{"ops":[{"op":"mark","key":"k"}]}`, elsewhere, 403, `"unknown"`},
		{"POST /v1/list", `{"all_namespaces":true}`, reader, 403, `"no"`},
		{"GET /v1/status", ``, removed, 401, `"no"`},
		{"GET /v1/members", ``, removed, 401, `"no"`},
		{"POST /v1/members/add", `{"name":"n","peer_address":"a:1"}`, reader, 403, `"unknown"`},
		{"POST /v1/resume", `{}`, removed, 401, `"unknown"`},
		{"GET /v1/hash", ``, reader, 403, `"no"`},
		{"GET /v1/backup", ``, removed, 401, `"no"`},
	} {
		synctest.Test(t, func(t *testing.T) {
			u := begin(t, c.line, strings.NewReader(c.body))
			u.grant.Store(&c.becomes)
			close(u.released)
			got := <-u.done
			if got.status != c.status || got.field("applied") != c.applied || strings.Contains(got.body, classified) != (c.status == http.StatusOK) {
				t.Errorf("%s as %+v: got %d %s", c.line, c.becomes, got.status, got.body)
			}
		})
	}
}

func TestALongCallEndsSoonAfterItsToken(t *testing.T) {
	for _, line := range []string{"GET /v1/lookup?key=k&wait=60s", "GET /v1/hash", "GET /v1/backup"} {
		for status, becomes := range map[int]access.Grant{401: removed, 403: elsewhere} {
			synctest.Test(t, func(t *testing.T) {
				u := begin(t, line, nil)
				time.Sleep(10500 * time.Millisecond) // This is the fake clock.
				u.grant.Store(&becomes)
				changed := time.Now()
				if got := <-u.done; got.status != status || time.Since(changed) > time.Second {
					t.Errorf("%s: got %d %s after %s", line, got.status, got.body, time.Since(changed))
				}
			})
		}
	}
}

func TestABodyThatArrivesAfterItsTokenWasRemovedIsNotApplied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		body, sender := io.Pipe()
		u := begin(t, "POST /v1/seal", body)
		close(u.released)
		u.grant.Store(&removed)
		_, _ = io.WriteString(sender, `{"key":"k"}`)
		_ = sender.Close()
		if (<-u.done).wantProblem(t, 401, "unauthorized", "does not know"); u.calls.Load() != 0 {
			t.Error("the store was called")
		}
	})
}

func TestABackupIsBrokenOffWhenItsTokenIsRemoved(t *testing.T) {
	w := &countingWriter{ResponseRecorder: httptest.NewRecorder()}
	s := newSiteWith(t, Options{Authenticate: func(token string) (access.Grant, bool) {
		grant, _ := authenticate(token)
		return grant, w.writes.Load() == 0
	}})
	s.send("POST /v1/mark", `{"key":"k","result":"`+strings.Repeat("x", 1<<19)+`"}`, "Authorization", "Bearer admin")
	defer func() {
		if cause, _ := recover().(error); cause != http.ErrAbortHandler || w.writes.Load() != 1 { //nolint:errorlint // net/http compares it so.
			t.Errorf("it ended with %v after %d writes", cause, w.writes.Load())
		}
	}()
	s.handler.ServeHTTP(w, s.request("GET /v1/backup", "", "Authorization", "Bearer admin"))
}

type countingWriter struct {
	*httptest.ResponseRecorder
	writes atomic.Int32 // The handler checks the token from another goroutine too.
}

func (w *countingWriter) Write(p []byte) (int, error) {
	w.writes.Add(1)
	return len(p), nil
}
