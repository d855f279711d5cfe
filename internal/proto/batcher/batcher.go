// Package batcher is the bounded queue that turns concurrent calls into batches.
// It serves the engine's group commit, the leader's log entries, shared read
// probes and the client's requests.
//
// A batcher has no timer. A worker takes whatever queued up while it was busy, so
// a lone call goes at once and batches grow with the load.
package batcher

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/timeout"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/wire"
)

const (
	maxQueuedOps   = 64 << 10
	maxQueuedBytes = 64 << 20

	// A group stops growing at these. One call is never split.
	maxGroupOps   = api.MaxBatchOps
	maxGroupBytes = 1 << 20

	smallGroup = 8 // calls; one this small holds up no other
)

// Handler executes a group of calls, and returns the results of each. If it
// fails, the calls queued behind the group fail too, as not applied: they
// would only meet the same fault later. If it returns the results of only the first
// calls, the others get none.
type Handler func(calls [][]api.Op) ([][]api.Result, error)

// Batcher is a queue and its workers.
type Batcher struct {
	handle  Handler
	workers sync.WaitGroup
	spare   sync.Pool // of calls that were answered

	mu          sync.Mutex
	wake        sync.Cond
	queue       []*call
	queuedOps   int
	queuedBytes int
	inFlight    [][]*call // by worker
	idle        int
	crowded     bool // the last group to be answered had company, in it or behind it
	stopped     error
}

type call struct {
	ops   []api.Op
	bytes int
	state callState // guarded by Batcher.mu

	done    chan struct{} // takes the one signal that it is answered
	timer   *time.Timer
	results []api.Result
	err     error
}

func newCall() any {
	c := &call{done: make(chan struct{}, 1), timer: time.NewTimer(time.Hour)}
	c.timer.Stop()
	return c
}

type callState int

const (
	queued callState = iota
	taken
	dropped // its caller left while it was queued
)

// New starts a batcher with at most workers groups in flight.
func New(workers int, handle Handler) *Batcher {
	l := &Batcher{handle: handle, inFlight: make([][]*call, workers)}
	l.wake.L = &l.mu
	l.spare.New = newCall
	for worker := range workers {
		l.workers.Go(func() { l.work(worker) })
	}
	return l
}

// Do queues ops as one call and waits for its results. An error says exactly
// whether the call reached the handler.
func (l *Batcher) Do(ctx context.Context, ops []api.Op) ([]api.Result, error) {
	if ctx.Err() != nil {
		return nil, fault.Ended(ctx, api.AppliedNo)
	}
	c := l.spare.Get().(*call)
	c.ops, c.bytes = ops, wire.Size(ops)
	if err := l.enqueue(c); err != nil {
		return nil, err
	}
	if !c.wait(ctx) {
		return nil, fault.Ended(ctx, l.drop(c))
	}
	results, err := c.results, c.err
	*c = call{done: c.done, timer: c.timer}
	l.spare.Put(c)
	return results, err
}

// wait reports whether the call was answered before ctx ended.
func (c *call) wait(ctx context.Context) bool {
	ended, deadline := timeout.Split(ctx)
	if !deadline.IsZero() {
		c.timer.Reset(time.Until(deadline))
		defer c.timer.Stop()
	}
	select {
	case <-c.done:
		return true
	case <-ended:
	case <-c.timer.C:
	}
	return false
}

func (l *Batcher) enqueue(c *call) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.stopped != nil:
		return fault.With(l.stopped, api.AppliedNo)
	case l.queuedOps+c.weight() > maxQueuedOps || l.queuedBytes+c.bytes > maxQueuedBytes:
		return fault.New(api.Overloaded, "the queue is full, at its limit of %d operations or %d MiB; send less at once",
			maxQueuedOps, maxQueuedBytes>>20)
	}
	l.queue = append(l.queue, c)
	l.queuedOps += c.weight()
	l.queuedBytes += c.bytes
	if l.idle > 0 && l.worthSending() {
		l.wake.Signal()
	}
	return nil
}

// worthSending reports whether the queue should go now. Under load, a few calls
// wait for the large group ahead of them: each group has a price, in syncs or
// round trips, and it would be paid for those few.
func (l *Batcher) worthSending() bool {
	largest := 0
	for _, group := range l.inFlight {
		largest = max(largest, len(group))
	}
	return len(l.queue) > 0 && (largest <= smallGroup || l.queuedOps >= largest || l.queuedBytes >= maxGroupBytes)
}

// weight is what a call counts for. One without operations still takes a place.
func (c *call) weight() int { return max(len(c.ops), 1) }

func (l *Batcher) drop(c *call) api.Applied {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.state == taken {
		return api.AppliedUnknown
	}
	c.state = dropped
	return api.AppliedNo
}

func (l *Batcher) work(worker int) {
	for {
		calls, ok := l.take(worker)
		if !ok {
			return
		}
		if len(calls) > 0 {
			results, err := l.handle(calls)
			l.finish(worker, results, err)
		}
	}
}

// take waits for calls and makes them the worker's group.
func (l *Batcher) take(worker int) (calls [][]api.Op, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for !l.worthSending() {
		if l.stopped != nil {
			return nil, false
		}
		l.idle++
		l.wake.Wait()
		l.idle--
	}
	if l.crowded {
		// Callers wake in crowds, when a group is answered. Let those that are
		// ready to run join this group, rather than sending the first alone.
		l.mu.Unlock()
		runtime.Gosched()
		l.mu.Lock()
		if !l.worthSending() { // another worker has taken them
			return nil, true
		}
	}

	size := min(len(l.queue), maxGroupOps)
	calls, l.inFlight[worker] = make([][]api.Op, 0, size), make([]*call, 0, size)
	ops, bytes := 0, 0
	for len(l.queue) > 0 {
		c := l.queue[0]
		if len(calls) > 0 && (ops+c.weight() > maxGroupOps || bytes+c.bytes > maxGroupBytes) {
			l.wake.Signal()
			break
		}
		l.queue[0], l.queue = nil, l.queue[1:]
		l.queuedOps -= c.weight()
		l.queuedBytes -= c.bytes
		if c.state == queued {
			c.state = taken
			ops, bytes = ops+c.weight(), bytes+c.bytes
			calls, l.inFlight[worker] = append(calls, c.ops), append(l.inFlight[worker], c)
		}
	}
	return calls, true
}

func (l *Batcher) finish(worker int, results [][]api.Result, err error) {
	l.mu.Lock()
	group := l.inFlight[worker] // nil if Abort has answered it
	l.inFlight[worker] = nil
	l.crowded = len(group)+len(l.queue) > 1 || l.idle < len(l.inFlight)-1
	if err != nil {
		l.rejectQueued(err)
	}
	l.mu.Unlock()

	for i, c := range group {
		if c.err = err; err == nil && i < len(results) {
			c.results = results[i]
		}
		c.done <- struct{}{}
	}
}

func (l *Batcher) rejectQueued(err error) {
	reject(l.queue, fault.With(err, api.AppliedNo))
	l.queue, l.queuedOps, l.queuedBytes = nil, 0, 0
}

func reject(calls []*call, err error) {
	for _, c := range calls {
		c.err = err
		c.done <- struct{}{}
	}
}

func (l *Batcher) stop(err error) {
	if l.stopped == nil {
		l.stopped = err
	}
	l.rejectQueued(err)
	l.wake.Broadcast()
}

// Abort fails every call, now and later, without waiting for the handler.
func (l *Batcher) Abort(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stop(err)
	for worker, group := range l.inFlight {
		reject(group, fault.With(err, api.AppliedUnknown))
		l.inFlight[worker] = nil
	}
}

// Close refuses the calls that are queued or yet to come, and waits for those
// in flight to be answered.
func (l *Batcher) Close() {
	l.mu.Lock()
	l.stop(fault.Closed())
	l.mu.Unlock()
	l.workers.Wait()
}
