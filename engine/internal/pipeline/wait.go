package pipeline

import (
	"bytes"
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/base/relay"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/internal/proto/fault"
)

const (
	maxWaiters = 16 << 10

	// A watched record is read again this often, even if no entry has named it. That covers a node
	// that has lost its leader or fallen behind, and a computer that has slept past the lease.
	recheckInterval = time.Second

	// minSleep keeps a follower whose clock is ahead from asking without a pause.
	minSleep = time.Millisecond
)

// Source is where waiting lookups get their answers.
type Source struct {
	// Read answers a lookup that does not wait. It must be linearizable.
	Read func(context.Context, []api.Op) ([]api.Result, error)

	// Now estimates the store's time. It only decides when to read next.
	Now func() clock.Time
}

// Waiters are the lookups that wait for a record to stop being pending. They sleep outside the
// batchers and hold no connection to another node. The zero value is ready to use.
//
// All the waiters that ask the same thing share one watch, which reads for them, so the cost of a
// record does not grow with their number. Every answer comes from a read that began after its
// waiter arrived, and is therefore linearizable. [Waiters.Notify] only says when to read.
type Waiters struct {
	mu      sync.Mutex
	count   int
	watches map[api.Lookup]*watch
	byName  map[rules.Name]map[*watch]struct{}
}

// watch reads one record for its waiters. Waiters.mu protects the fields that change.
type watch struct {
	lookup  api.Lookup
	name    rules.Name // A lookup by step may find another key each time that it reads.
	waiters int
	next    *reading      // the read that has yet to begin
	wake    chan struct{} // starts that read
	stop    context.CancelFunc
}

// reading is the outcome of a read. Its fields may be used once done is closed.
type reading struct {
	done   chan struct{}
	result api.Result
	err    error

	// If the record was pending, final is the first later read that fails or finds otherwise.
	final *reading

	copying sync.Mutex
}

func newReading() *reading { return &reading{done: make(chan struct{})} }

// Wait answers a lookup once its record is no longer pending, or its wait is over. Every call on one
// Waiters must give the same source.
func (ws *Waiters) Wait(ctx context.Context, lookup api.Lookup, from Source) ([]api.Result, error) {
	end := time.Now().Add(lookup.Wait)
	lookup.Wait = 0
	w, err := ws.join(lookup, from)
	if err != nil {
		return nil, err
	}
	defer ws.leave(w)

	r := ws.ask(w)
	var ended <-chan time.Time // It is nil while the waiter needs a read, however long that takes.
	for {
		select {
		case <-r.done:
			if r.final == nil || !time.Now().Before(end) {
				return r.answer(ctx)
			}
			r, ended = r.final, time.After(time.Until(end))
		case <-ended:
			r, ended = ws.ask(w), nil
		case <-ctx.Done():
			return nil, fault.Ended(ctx, api.AppliedNo)
		}
	}
}

// answer returns the reading for one waiter. A server only sends the result on, so its waiters share
// the bytes. Any other caller may change them, and gets a copy.
func (r *reading) answer(ctx context.Context) ([]api.Result, error) {
	if r.err != nil {
		return nil, r.err
	}
	result := r.result
	if len(result.Record.Result) > 0 && !relay.IsRelayed(ctx) {
		// Copy one at a time, and let others run in between, because thousands may have woken.
		r.copying.Lock()
		defer r.copying.Unlock()
		runtime.Gosched()
		result.Record.Result = bytes.Clone(result.Record.Result)
	}
	return []api.Result{result}, nil
}

func (ws *Waiters) join(lookup api.Lookup, from Source) (*watch, error) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.count == maxWaiters {
		return nil, fault.New(api.Overloaded, "wait: at the limit of %d waiting lookups", maxWaiters)
	}
	if ws.watches == nil {
		ws.watches, ws.byName = map[api.Lookup]*watch{}, map[rules.Name]map[*watch]struct{}{}
	}
	w := ws.watches[lookup]
	if w == nil {
		ctx, stop := context.WithCancel(context.Background())
		w = &watch{lookup: lookup, next: newReading(), wake: make(chan struct{}, 1), stop: stop}
		ws.watches[lookup] = w
		ws.rename(w, rules.Name{Namespace: lookup.Namespace, Key: lookup.Key})
		go ws.run(ctx, w, from)
	}
	ws.count++
	w.waiters++
	return w, nil
}

func (ws *Waiters) leave(w *watch) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.count--
	if w.waiters--; w.waiters == 0 {
		w.stop()
		ws.rename(w, rules.Name{})
		delete(ws.watches, w.lookup)
	}
}

// rename files w under the named record, or under none if the name has no key. The caller holds mu.
func (ws *Waiters) rename(w *watch, name rules.Name) {
	delete(ws.byName[w.name], w)
	if len(ws.byName[w.name]) == 0 {
		delete(ws.byName, w.name)
	}
	w.name = name
	if name.Key == "" {
		return
	}
	if ws.byName[name] == nil {
		ws.byName[name] = map[*watch]struct{}{}
	}
	ws.byName[name][w] = struct{}{}
}

// ask returns a read that begins after this call.
func (ws *Waiters) ask(w *watch) *reading {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w.signal()
	return w.next
}

func (w *watch) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// run makes the reads of a watch, until its last waiter has left.
func (ws *Waiters) run(ctx context.Context, w *watch, from Source) {
	final := newReading()
	var due <-chan time.Time
	for {
		select {
		case <-w.wake:
		case <-due:
		case <-ctx.Done():
			return
		}
		r := ws.begin(w)
		results, err := from.Read(ctx, []api.Op{w.lookup})
		if r.err = err; err == nil {
			r.result = results[0]
		}
		if record := &r.result.Record; record.State == api.StatePending {
			ws.follow(w, rules.Name{Namespace: record.Namespace, Key: record.Key})
			r.final = final
			due = time.After(max(min(recheckInterval, record.LeaseUntil.Sub(from.Now().UTC())), minSleep))
		} else {
			final.result, final.err = r.result, r.err
			close(final.done)
			final, due = newReading(), nil
		}
		close(r.done)
	}
}

// begin returns the read that is about to start. Waiters that ask from now on get the one after it.
func (ws *Waiters) begin(w *watch) *reading {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	select {
	case <-w.wake: // This read serves whoever sent that.
	default:
	}
	r := w.next
	w.next = newReading()
	return r
}

// follow makes w watch the record that its read has found.
func (ws *Waiters) follow(w *watch, name rules.Name) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if name != w.name && w.waiters > 0 {
		ws.rename(w, name)
		w.signal() // The record may have changed before it was watched.
	}
}

// Notify wakes the watches of the records that an entry may have changed. Call it once the entry has
// been applied. It goes by the operations, because a follower does not build their results.
func (ws *Waiters) Notify(batches [][]api.Op) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if len(ws.byName) == 0 {
		return
	}
	for _, ops := range batches {
		for _, op := range ops {
			switch op.(type) {
			case api.Claim, api.Mark, api.Lookup: // These never change a pending record.
			default:
				for w := range ws.byName[rules.TargetOf(op).Name] {
					w.signal()
				}
			}
		}
	}
}

// waiters are those that a pipeline serves itself: an embedded store's, and any that a follower of
// an older release forwards.
type waiters = Waiters

// wait answers a waiting lookup from this pipeline's own machine.
func (p *Pipeline) wait(ctx context.Context, lookup api.Lookup) ([]api.Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.ctx, cancel)()
	results, err := p.waiters.Wait(ctx, lookup, Source{Read: p.lookUp, Now: func() clock.Time { return p.Clock.Read().Now }})
	if err != nil && p.ctx.Err() != nil {
		return nil, p.stopped()
	}
	return results, err
}
