package batcher

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/timeout"
	"github.com/onceward/onceward/internal/proto/fault"
)

// held is a batcher of one worker, whose handler returns only when it is told to.
type held struct {
	*Batcher
	groups [][]string // the first key of each call
	next   chan error
}

func newHeld() *held {
	h := &held{next: make(chan error)}
	h.Batcher = New(Limits{Usual: 1}, func(calls [][]api.Op) (results [][]api.Result, _ error) {
		var keys []string
		for _, ops := range calls {
			key := ops[0].(api.Mark).Key
			keys, results = append(keys, key), append(results, []api.Result{{Answer: api.Answer{Outcome: api.Outcome(key)}}})
		}
		h.groups = append(h.groups, keys)
		return results, <-h.next
	})
	return h
}

// call queues count copies of op, and returns what the call comes to.
func (h *held) call(ctx context.Context, op api.Mark, count int) <-chan string {
	got := make(chan string, 1)
	go func() {
		results, err := h.Do(ctx, slices.Repeat([]api.Op{op}, count))
		if err != nil {
			got <- string(fault.From(err).Code) + " " + string(fault.From(err).Applied)
		} else {
			got <- string(results[0].Outcome)
		}
	}()
	synctest.Wait()
	return got
}

func (h *held) finish() {
	close(h.next)
	synctest.Wait()
	h.Close()
}

func want(t *testing.T, call <-chan string, want string) {
	t.Helper()
	if got := <-call; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWhatQueuesMeanwhileGoesTogetherWithinLimits(t *testing.T) {
	for limit, half := range map[string]struct{ count, bytes int }{"operations": {maxGroupOps / 2, 0}, "bytes": {1, maxGroupBytes/2 - 100}} {
		synctest.Test(t, func(t *testing.T) {
			h := newHeld()
			calls := map[string]<-chan string{}
			for _, key := range []string{"alone", "a", "b", "c"} {
				calls[key] = h.call(t.Context(), api.Mark{Key: key, Result: make([]byte, half.bytes)}, half.count)
			}
			h.finish()
			for key, call := range calls {
				want(t, call, key)
			}
			if groups := [][]string{{"alone"}, {"a", "b"}, {"c"}}; !slices.EqualFunc(h.groups, groups, slices.Equal) {
				t.Errorf("%s: got the groups %v, want %v", limit, h.groups, groups)
			}
		})
	}
}

func TestAFullQueueRefusesAndRecovers(t *testing.T) {
	for name, c := range map[string]struct{ fits, count, bytes int }{
		"operations": {maxQueuedOps / 512, 512, 0},
		"bytes":      {maxQueuedBytes>>20 - 1, 1, 1 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h, op := newHeld(), api.Mark{Key: "k", Result: make([]byte, c.bytes)}
				var last <-chan string
				for range 1 + c.fits {
					last = h.call(t.Context(), op, c.count)
				}
				want(t, h.call(t.Context(), op, c.count), "overloaded no")
				h.next <- nil
				synctest.Wait()
				later := h.call(t.Context(), op, c.count)
				h.finish()
				want(t, last, "k")
				want(t, later, "k")
			})
		})
	}
}

func TestAnErrorSaysWhetherTheCallReachedTheHandler(t *testing.T) {
	broken := errors.New("broken")
	for name, end := range map[string]func(*held, context.CancelFunc){
		"its context ends":       func(_ *held, cancel context.CancelFunc) { cancel() },
		"the handler fails":      func(h *held, _ context.CancelFunc) { h.next <- broken },
		"the batcher is aborted": func(h *held, _ context.CancelFunc) { h.Abort(broken) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := newHeld()
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				inFlight, queued := h.call(ctx, api.Mark{Key: "in flight"}, 1), h.call(ctx, api.Mark{Key: "queued"}, 1)
				end(h, cancel)
				want(t, inFlight, "unavailable unknown")
				want(t, queued, "unavailable no")
				h.finish()
				if len(h.groups) != 1 {
					t.Errorf("a call that was not applied reached the handler: %v", h.groups)
				}
			})
		})
	}
}

func TestACallEndsAtItsTimeoutAndTheNextDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, began := newHeld(), time.Now()
		answered := h.call(timeout.After(t.Context(), time.Second), api.Mark{Key: "answered"}, 1)
		h.next <- nil
		want(t, answered, "answered")

		patient := h.call(t.Context(), api.Mark{Key: "patient"}, 1) // it may have the first one's timer
		want(t, h.call(timeout.After(t.Context(), time.Minute), api.Mark{Key: "late"}, 1), "unavailable no")
		if took := time.Since(began); took != time.Minute {
			t.Errorf("it ended after %s", took)
		}
		h.finish()
		want(t, patient, "patient")
	})
}

func TestAFewCallsWaitForALargeGroupButNotForASmallOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		groups := make(chan int, 10)
		release := []chan struct{}{make(chan struct{}), make(chan struct{}), make(chan struct{}), make(chan struct{})}
		var started atomic.Int32
		l := New(Limits{Usual: 2}, func(calls [][]api.Op) ([][]api.Result, error) {
			wait := release[started.Add(1)-1]
			groups <- len(calls)
			<-wait
			return make([][]api.Result, len(calls)), nil
		})
		send := func(calls int, wantGroups ...int) {
			t.Helper()
			for range calls {
				go func() { _, _ = l.Do(t.Context(), []api.Op{api.Lookup{}}) }()
				synctest.Wait()
			}
			synctest.Wait()
			var got []int
			for len(groups) > 0 {
				got = append(got, <-groups)
			}
			if !slices.Equal(got, wantGroups) {
				t.Errorf("after %d more calls, groups of %v went; want %v", calls, got, wantGroups)
			}
		}
		const large = smallGroup + 1
		send(2+large, 1, 1)
		close(release[0])
		send(0, large)
		close(release[1])
		send(large - 1)
		send(1, large)
		close(release[2])
		close(release[3])
		l.Close()
	})
}
