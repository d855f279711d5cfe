// Package batcher is the bounded queue that gathers concurrent calls into groups, so that they
// share one disk sync or round trip. The engine uses it for log entries and for reads, and the
// client for its requests.
//
// A batcher never waits for a group to fill. A worker takes whatever was queued while it was busy,
// so a lone call goes at once, and groups grow with the load. Calls of like size in one namespace keep
// their order. Small calls do not wait for a backlog of large ones, nor one namespace for another's.
package batcher

import (
	"context"
	"runtime"
	"slices"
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

	// A group stops growing at these limits. A call is never split between groups.
	maxGroupOps   = api.MaxBatchOps
	maxGroupBytes = 1 << 20

	// A group of at most this many calls does not delay the next; see [Batcher.worthSending].
	smallGroup = 8
)

// Handler executes a group of calls, and returns the results of each. It may return results for
// only the first calls, and the others then get nil.
//
// If it fails, the calls queued behind the group fail too, as not applied, because they would only
// meet the same fault later.
type Handler func(calls [][]api.Op) ([][]api.Result, error)

// Batcher is a queue and its workers, which are started as they are needed.
type Batcher struct {
	handle  Handler
	workers sync.WaitGroup
	spare   sync.Pool // It holds answered calls, whose channels and timers are reused.

	mu       sync.Mutex
	wake     sync.Cond
	queue    queue
	inFlight []group // This is each worker's current group.
	idle     int     // This is the number of workers that wait for calls.
	window   window
	stopped  error
	company  company

	// concurrent is true if other calls were active when the last group ended. The worker then
	// yields once, so that callers who have just woken can join the next group.
	concurrent bool
}

type group struct {
	calls []*call
	load
	alone bool // No other group was in flight when it was sent.
}

type call struct {
	batch []api.Op
	line  lineName
	load            // A call with no operations counts as one.
	state callState // Batcher.mu protects it.

	done    chan struct{} // It receives one value, when the call has been answered.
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
	dropped // The caller gave up while the call was still queued.
)

// New returns a batcher that passes its groups to handle.
func New(limits Limits, handle Handler) *Batcher {
	b := &Batcher{handle: handle, window: window{Limits: limits}, queue: queue{lines: map[lineName]*line{}}}
	b.wake.L = &b.mu
	b.spare.New = newCall
	return b
}

// Do queues ops as one call and waits for its results. An error is [api.AppliedNo] if the call
// never reached the handler, and never will.
func (b *Batcher) Do(ctx context.Context, ops []api.Op) ([]api.Result, error) {
	if ctx.Err() != nil {
		return nil, fault.Ended(ctx, api.AppliedNo)
	}
	c := b.spare.Get().(*call)
	c.batch, c.load = ops, load{max(len(ops), 1), wire.Size(ops)}
	c.line = lineOf(c)
	if err := b.enqueue(c); err != nil {
		return nil, err
	}
	if !c.wait(ctx) {
		return nil, fault.Ended(ctx, b.drop(c))
	}
	results, err := c.results, c.err
	*c = call{done: c.done, timer: c.timer}
	b.spare.Put(c)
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
	<-ctx.Done() // The context's own timer may fire a moment after ours, and the caller needs its error.
	return false
}

func (b *Batcher) enqueue(c *call) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.stopped != nil:
		return fault.With(b.stopped, api.AppliedNo)
	case !b.queue.push(c):
		return fault.New(api.Overloaded, "the queue is full, at its limit of %d operations or %d MiB; send less at once",
			maxQueuedOps, maxQueuedBytes>>20)
	}
	b.company.note(c)
	b.findWorker()
	return nil
}

// findWorker wakes or starts a worker, if the queued calls should be sent now. A worker that has no
// group and is not waiting will come to them by itself.
func (b *Batcher) findWorker() {
	switch next := len(b.inFlight); {
	case b.idle > 0 && b.worthSending():
		b.wake.Signal()
	case !slices.ContainsFunc(b.inFlight, func(g group) bool { return g.calls == nil }) && b.worthSending():
		b.inFlight = append(b.inFlight, group{})
		b.workers.Go(func() { b.work(next) })
	}
}

// worthSending reports whether the queued calls should be sent now. If a large group is in flight,
// the next is sent when that one ends or the queue is as large. This avoids a sync or a round trip
// for a handful of calls.
func (b *Batcher) worthSending() bool {
	var groups, largest int
	var flying load
	for _, g := range b.inFlight {
		if g.calls != nil {
			groups, largest, flying = groups+1, max(largest, len(g.calls)), flying.plus(g.load)
		}
	}
	usual := groups < b.window.Usual && (largest <= smallGroup || b.queue.ops >= largest || b.queue.bytes >= maxGroupBytes)
	if b.queue.ops == 0 || !usual && !b.window.hasRoom(groups, flying) {
		return false
	}
	next, _ := b.queue.next(b.mustWait)
	return next != nil
}

// drop withdraws a call whose caller has given up, and says whether it may still take effect.
func (b *Batcher) drop(c *call) api.Applied {
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.state == taken {
		return api.AppliedUnknown
	}
	c.state = dropped
	return api.AppliedNo
}

func (b *Batcher) work(worker int) {
	for {
		calls, ok := b.take(worker)
		if !ok {
			return
		}
		if len(calls) > 0 {
			began := time.Now()
			results, err := b.handle(calls)
			b.finish(worker, time.Since(began), results, err)
		}
	}
}

// take waits for calls and makes them the worker's group.
func (b *Batcher) take(worker int) (calls [][]api.Op, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for !b.worthSending() {
		if b.stopped != nil {
			return nil, false
		}
		b.idle++
		b.wake.Wait()
		b.idle--
	}
	if b.concurrent {
		// The callers of the last group all woke together. Let those that are ready to run join
		// this group, so that the first of them is not sent alone.
		b.mu.Unlock()
		runtime.Gosched()
		b.mu.Lock()
		if !b.worthSending() { // Another worker has taken the calls.
			return nil, true
		}
	}

	size := min(b.queue.calls, maxGroupOps)
	calls, g := make([][]api.Op, 0, size), group{calls: make([]*call, 0, size)}
	for {
		c, place := b.queue.next(b.mustWait)
		if c == nil || len(calls) > 0 && !g.plus(c.load).within(maxGroupOps, maxGroupBytes) {
			break
		}
		b.queue.pop(place)
		if c.state == queued {
			c.state, g.load = taken, g.plus(c.load)
			calls, g.calls = append(calls, c.batch), append(g.calls, c)
		}
	}
	if len(calls) > 0 { // The callers may all have given up.
		g.alone = !slices.ContainsFunc(b.inFlight, func(other group) bool { return other.calls != nil })
		b.inFlight[worker] = g
		b.findWorker()
	}
	return calls, true
}

func (b *Batcher) finish(worker int, took time.Duration, results [][]api.Result, err error) {
	b.mu.Lock()
	calls := b.inFlight[worker].calls // It is nil if Abort has already answered them.
	if err == nil {                   // A refusal may be quick, and says nothing of the way there.
		b.window.learn(took, b.inFlight[worker].alone)
	}
	b.restAfter(b.inFlight[worker], took)
	b.inFlight[worker] = group{}
	b.concurrent = len(calls)+b.queue.calls > 1 || b.idle < len(b.inFlight)-1
	if err != nil {
		b.rejectQueued(err)
	}
	b.mu.Unlock()

	for i, c := range calls {
		c.err = err
		if err == nil && i < len(results) {
			c.results = results[i]
		}
		c.done <- struct{}{}
	}
}

func (b *Batcher) rejectQueued(err error) {
	for _, l := range b.queue.lines {
		reject(l.calls, fault.With(err, api.AppliedNo))
	}
	b.queue = queue{lines: map[lineName]*line{}}
}

func reject(calls []*call, err error) {
	for _, c := range calls {
		c.err = err
		c.done <- struct{}{}
	}
}

func (b *Batcher) stop(err error) {
	if b.stopped == nil {
		b.stopped = err
	}
	b.rejectQueued(err)
	b.wake.Broadcast()
}

// Abort fails every call, now and later, without waiting for the handler.
func (b *Batcher) Abort(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stop(err)
	for worker, g := range b.inFlight {
		reject(g.calls, fault.With(err, api.AppliedUnknown))
		b.inFlight[worker] = group{}
	}
}

// Close refuses the queued calls and all later ones, and waits until those in flight are answered.
func (b *Batcher) Close() {
	b.mu.Lock()
	b.stop(fault.Closed())
	b.mu.Unlock()
	b.workers.Wait()
}
