package remote

import (
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/fault"
)

// silentNode counts the requests that it gets, and answers none.
type silentNode struct{ requests atomic.Int32 }

func (n *silentNode) RoundTrip(r *http.Request) (*http.Response, error) {
	n.requests.Add(1)
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func TestRequestsAreBoundedAndLargeCallsLeaveRoomForSmallOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const unshared, callers = 3, 10
		var node silentNode
		var mayHaveApplied atomic.Int32
		e := New(Config{URL: "http://n1", Transport: &node, Pin: NewPin(""), Unshared: unshared})
		send := func(op api.Op, count int, want int32) {
			t.Helper()
			before := node.requests.Load()
			for range callers {
				go func() {
					if _, err := e.Execute(t.Context(), slices.Repeat([]api.Op{op}, count)); fault.From(err).Applied != api.AppliedNo {
						mayHaveApplied.Add(1)
					}
				}()
				synctest.Wait()
			}
			if got := node.requests.Load() - before; got != want {
				t.Errorf("calls of %d times %T made %d requests, want %d", count, op, got, want)
			}
		}
		for _, bytes := range []int{512 << 10, 32 << 10, 0} {
			mark := api.Mark{Key: "k", Result: make([]byte, bytes)}
			send(mark, 1, inFlight)
			send(mark, 2, unshared)
		}
		send(api.Lookup{Key: "k"}, 1, inFlight)
		e.Close()
		synctest.Wait()
		if all := int(node.requests.Load()); all != PlainConns(unshared) || int(mayHaveApplied.Load()) != all-inFlight {
			t.Errorf("%d requests were made, and %d calls may have been applied", all, mayHaveApplied.Load())
		}
	})
}
