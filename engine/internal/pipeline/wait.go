package pipeline

import (
	"context"
	"sync"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/fault"
)

const (
	maxWaiters = 16 << 10

	// A waiter reads its record again this often, even if nothing woke it. That is how it learns
	// that the node has lost its leadership, or that the computer has slept past the lease.
	recheckInterval = time.Second
)

// wait answers a lookup once its record is no longer pending, or its wait is over. It sleeps
// outside the batchers, so it holds up no other call.
func (p *Pipeline) wait(ctx context.Context, lookup api.Lookup) ([]api.Result, error) {
	end := time.Now().Add(lookup.Wait)
	lookup.Wait = 0
	w := &waiter{changed: make(chan struct{}, 1)}
	defer p.waiters.remove(w)

	for {
		results, err := p.lookUp(ctx, []api.Op{lookup})
		if err != nil {
			return nil, err
		}
		answer, left := &results[0].Answer, time.Until(end)
		if answer.Record.State != api.StatePending || left <= 0 {
			return results, nil
		}
		if name := nameOf(&answer.Record); name != w.name {
			if err := p.waiters.move(w, name); err != nil {
				return nil, err
			}
			continue // the record may have changed before it was watched
		}
		now, err := p.Log.Now()
		if err != nil {
			return nil, err
		}
		select {
		case <-w.changed:
		case <-time.After(min(left, recheckInterval, answer.Record.LeaseUntil.Sub(now.UTC()))):
		case <-ctx.Done():
			return nil, fault.Ended(ctx, api.AppliedNo)
		case <-p.ctx.Done():
			return nil, p.stopped()
		}
	}
}

type recordName struct{ namespace, key string }

func nameOf(r *api.Record) recordName { return recordName{r.Namespace, r.Key} }

type waiter struct {
	name    recordName // zero until it watches a record
	changed chan struct{}
}

// waiters are the waiting lookups, by the record that each watches.
type waiters struct {
	mu       sync.Mutex
	watching map[recordName]map[*waiter]struct{}
	count    int
}

// move makes w watch the named record, in place of any other. A lookup by step may find a
// different key each time that it reads.
func (ws *waiters) move(w *waiter, name recordName) error {
	ws.remove(w)
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.count == maxWaiters {
		return fault.New(api.Overloaded, "wait: at the limit of %d waiting lookups", maxWaiters)
	}
	if ws.watching == nil {
		ws.watching = map[recordName]map[*waiter]struct{}{}
	}
	if ws.watching[name] == nil {
		ws.watching[name] = map[*waiter]struct{}{}
	}
	w.name, ws.watching[name][w] = name, struct{}{}
	ws.count++
	return nil
}

func (ws *waiters) remove(w *waiter) {
	if w.name == (recordName{}) {
		return
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	delete(ws.watching[w.name], w)
	if len(ws.watching[w.name]) == 0 {
		delete(ws.watching, w.name)
	}
	w.name = recordName{}
	ws.count--
}

// notify wakes the waiters whose records an entry may have changed.
func (ws *waiters) notify(results [][]api.Result) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.count == 0 {
		return
	}
	for _, batch := range results {
		for i := range batch {
			if batch[i].Outcome != api.OK {
				continue
			}
			for w := range ws.watching[nameOf(&batch[i].Record)] {
				select {
				case w.changed <- struct{}{}:
				default:
				}
			}
		}
	}
}
