package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/server"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fault stands before a server, and does to a request what a network might.
type fault func(w http.ResponseWriter, r *http.Request, server http.Handler)

func none(w http.ResponseWriter, r *http.Request, server http.Handler) { server.ServeHTTP(w, r) }

func loseReply(_ http.ResponseWriter, r *http.Request, server http.Handler) {
	server.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

func staySilent(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

func refuse(code string) fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Onceward-Role", "follower")
		w.Header().Set("Content-Type", "application/problem+json")
		w.WriteHeader(http.StatusServiceUnavailable)
		fmt.Fprintf(w, `{"code":%q,"applied":"no","detail":"staged"}`, code)
	}
}

// inTurn gives each request the next fault, and all the rest the last.
func inTurn(faults ...fault) fault {
	var requests atomic.Int64
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		faults[min(int(requests.Add(1)), len(faults))-1](w, r, server)
	}
}

func newStore(t *testing.T) *api.Store {
	store, err := engine.Open(t.TempDir(), engine.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func serve(t *testing.T, store *api.Store, f fault) string {
	handler := server.New(store, server.Options{})
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { f(w, r, handler) }))
	t.Cleanup(site.Close)
	return site.URL
}

func dial(t *testing.T, addrs ...string) *api.Store {
	return testkit.Dial(t, testkit.Timeout, addrs...)
}

func do(t *testing.T, store *api.Store, op api.Op, want api.Outcome) api.Record {
	t.Helper()
	answer, err := store.Do(t.Context(), op)
	if err != nil || answer.Outcome != want {
		t.Errorf("%T: got %q, %v; want %s", op, answer.Outcome, err, want)
	}
	return answer.Record
}

func wantError(t *testing.T, err error, code api.Code, applied api.Applied, detail string) {
	t.Helper()
	if e, ok := errors.AsType[*api.Error](err); !ok || e.Code != code || e.Applied != applied || !strings.Contains(e.Detail, detail) {
		t.Errorf("got %v; want %s, applied %s, and %q in the detail", err, code, applied, detail)
	}
}

func TestConcurrentCallsShareRequests(t *testing.T) {
	var requests atomic.Int64
	c := dial(t, serve(t, newStore(t), func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		requests.Add(1)
		server.ServeHTTP(w, r)
	}))
	const callers, each = 128, 10
	var calling sync.WaitGroup
	for caller := range callers {
		calling.Go(func() {
			for n := range each {
				key := fmt.Sprint(caller, "/", n)
				if got := do(t, c, api.Claim{Key: key}, api.Claimed).Key; got != key {
					t.Errorf("asked for %s, got the answer for %s", key, got)
				}
			}
		})
	}
	calling.Wait()
	if n := requests.Load(); n > callers*each/4 {
		t.Errorf("%d requests for %d calls", n, callers*each)
	}
}

func TestCallsThatShareARequestDoNotShareItsLimit(t *testing.T) {
	store := newStore(t)
	do(t, store, api.Mark{Key: "large", Result: make([]byte, api.MaxResultBytes)}, api.Claimed)
	c := dial(t, serve(t, store, none))
	var calling sync.WaitGroup
	for i := range 64 {
		calling.Go(func() {
			op, want := api.Op(api.Lookup{Key: "large"}), api.OK
			if i%2 == 0 {
				op, want = api.Claim{Key: "large"}, api.Replay
			}
			if got := len(do(t, c, op, want).Result); got != api.MaxResultBytes {
				t.Errorf("got a result of %d bytes", got)
			}
		})
	}
	calling.Wait()
}

func TestAnErrorRemembersAnySendThatMayHaveLanded(t *testing.T) {
	for first, applied := range map[string]api.Applied{
		testkit.Addresses(t, 1)[0]:                   api.AppliedNo, // refuses to connect
		serve(t, newStore(t), refuse("unavailable")): api.AppliedNo,
		serve(t, newStore(t), loseReply):             api.AppliedUnknown,
	} {
		_, err := dial(t, first, serve(t, newStore(t), refuse("no_space"))).Mark(t.Context(), api.Mark{Key: "k"})
		wantError(t, err, api.NoSpace, applied, "staged")
	}
}

func TestACallEndsWithItsContextAndItsClaimIsWithdrawn(t *testing.T) {
	store := newStore(t)
	ctx, cancel := context.WithCancel(t.Context())
	returned := make(chan struct{})
	c := dial(t, serve(t, store, inTurn(func(_ http.ResponseWriter, r *http.Request, server http.Handler) {
		server.ServeHTTP(httptest.NewRecorder(), r)
		cancel()
		<-returned // the call must not need a reply
	}, none)))

	_, err := c.Claim(ctx, api.Claim{Key: "k", Lease: time.Hour})
	close(returned)
	wantError(t, err, api.Unavailable, api.AppliedUnknown, "")
	if !errors.Is(err, context.Canceled) {
		t.Errorf("%v does not wrap the context's error", err)
	}
	if state := do(t, store, api.Lookup{Key: "k", Wait: api.MaxWait}, api.OK).State; state != api.StateReleased {
		t.Errorf("the claim that nobody holds is %s", state)
	}
}

func TestCloseEndsCallsInFlight(t *testing.T) {
	arrived := make(chan struct{}, 8)
	c := dial(t, serve(t, newStore(t), func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		arrived <- struct{}{}
		staySilent(w, r, server)
	}))
	var calling sync.WaitGroup
	for op, applied := range map[api.Op]api.Applied{api.Seal{Key: "k"}: api.AppliedUnknown, api.Lookup{Key: "k", Wait: time.Minute}: api.AppliedNo} {
		calling.Go(func() {
			_, err := c.Do(t.Context(), op)
			wantError(t, err, api.Unavailable, applied, "closed")
		})
		<-arrived
	}
	if err := c.Close(); err != nil {
		t.Error(err)
	}
	calling.Wait()
}
