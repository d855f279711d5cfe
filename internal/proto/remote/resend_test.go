package remote_test

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/server"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/proto/remote"
)

// gatedNode holds every request back until its gate is closed.
type gatedNode struct {
	gate     chan struct{}
	requests chan<- *http.Request
	replies  <-chan *http.Response
	turn     sync.Mutex
}

func (n *gatedNode) RoundTrip(r *http.Request) (*http.Response, error) {
	<-n.gate
	n.turn.Lock()
	defer n.turn.Unlock()
	n.requests <- r
	return <-n.replies, nil
}

// A follower can have a call and its resend in its queue at once, and a client two
// copies of a hedged call. They then share a request, where a server refuses repeats.
func TestAResendThatSharesARequestWithItsOriginalGetsTheGrant(t *testing.T) {
	store, err := engine.Open(t.TempDir(), engine.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	// The store has real timers and a real disk, so it is served outside the bubble.
	handler, requests, replies := server.New(store, server.Options{}), make(chan *http.Request), make(chan *http.Response)
	defer close(requests)
	go func() {
		for r := range requests {
			w := httptest.NewRecorder()
			handler.ServeHTTP(w, r.WithContext(t.Context()))
			replies <- w.Result()
		}
	}()

	synctest.Test(t, func(t *testing.T) {
		node := &gatedNode{gate: make(chan struct{}), requests: requests, replies: replies}
		e := remote.New(remote.Config{URL: "http://node", Transport: node, Pin: remote.NewPin(""), MinTimeout: time.Minute})
		defer e.Close()
		var calls sync.WaitGroup
		// The first two calls occupy the senders, so that the others queue up together.
		claim := func(key, attempt string) api.Op { return api.Claim{Namespace: "default", Key: key, Attempt: attempt} }
		mark := func(key, attempt string) api.Op { return api.Mark{Namespace: "default", Key: key, Attempt: attempt} }
		for _, call := range []struct {
			op   api.Op
			want api.Outcome
		}{
			{claim("first", "a"), api.Claimed}, {claim("second", "a"), api.Claimed},
			{claim("k", "a"), api.Claimed}, {claim("k", "b"), api.InProgress}, {mark("k", "a"), api.InProgress}, {claim("k", "a"), api.Claimed},
			{mark("m", "a"), api.Claimed}, {mark("m", "b"), api.Replay}, {claim("m", "a"), api.Replay}, {mark("m", "a"), api.Claimed},
		} {
			calls.Go(func() {
				results, err := e.Execute(t.Context(), []api.Op{call.op})
				if err != nil || results[0].Outcome != call.want {
					t.Errorf("%T%+v: got %+v, %v; want %s", call.op, call.op, results, err, call.want)
				}
			})
			synctest.Wait()
		}
		close(node.gate)
		calls.Wait()
	})
}
