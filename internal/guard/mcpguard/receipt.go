package mcpguard

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"
)

// A cancellation can cross its answer on the wire. These say how long, and for how
// many calls, a guard remembers what it would then have to put back in the outbox.
const (
	lateCancelWindow = time.Minute
	maxReceipts      = 8192
)

// Receipt follows one request from its arrival to the delivery of its answer.
//
// The answer's entries leave the outbox only after it has been written, and by then
// the client's next call may have arrived. So the guard also orders arrivals and
// answers in memory. A call that arrives after an answer was sent is meant as a new
// one, and a call that arrived before is a duplicate, whatever the store says by
// the time that it looks.
type Receipt struct {
	guard     *Guard
	request   string
	arrived   uint64 // by the clock of the receipts
	arrivedAt time.Time
	entries   []entry // are set before Sending, and read by others only after it

	// These are protected by the mutex of the guard's receipts.
	settled uint64 // when the answer was sent or found to be lost; zero until then
	sentAt  time.Time
	lost    bool

	writing sync.Mutex // orders the removal of the entries and their return
	removed bool
}

// receipts are those of a guard's latest calls.
type receipts struct {
	mu     sync.Mutex
	clock  uint64 // counts arrivals and answers
	latest []*Receipt
}

// Receive must be called as a request arrives. request names it among those of all
// clients, for [Guard.Cancelled].
func (g *Guard) Receive(request string) *Receipt {
	g.receipts.mu.Lock()
	defer g.receipts.mu.Unlock()
	g.receipts.clock++
	r := &Receipt{guard: g, request: request, arrived: g.receipts.clock, arrivedAt: time.Now()}
	g.receipts.add(r)
	return r
}

func (all *receipts) add(r *Receipt) {
	all.latest = append(all.latest[max(len(all.latest)+1-maxReceipts, 0):], r)
}

// HasEntries reports whether it matters to the guard that the answer is delivered.
func (r *Receipt) HasEntries() bool { return len(r.entries) > 0 }

// Sending marks the moment from which an identical call is meant as a new one. That is
// when the client has read the answer or, if that cannot be seen, just before it is
// written. [Receipt.Sent] or [Receipt.Lost] must follow. An answer for which Sending
// is not called counts as lost.
func (r *Receipt) Sending() {
	all := &r.guard.receipts
	all.mu.Lock()
	defer all.mu.Unlock()
	if r.HasEntries() && !r.lost {
		all.clock++
		r.settled, r.sentAt = all.clock, time.Now()
		all.add(r) // Many others may have arrived since it did.
	}
}

// Sent records that the client has the answer, unless it is known to be lost.
func (r *Receipt) Sent() {
	g := r.guard
	r.writing.Lock()
	g.receipts.mu.Lock()
	delivered := r.settled != 0 && !r.lost
	g.receipts.mu.Unlock()
	r.removed = delivered
	if delivered {
		g.removeEntries(context.Background(), r.entries...)
	}
	r.writing.Unlock()
	if delivered {
		g.sweep(context.Background())
	}
}

// Lost records that the client does not have the answer after all.
func (r *Receipt) Lost() {
	g, all := r.guard, &r.guard.receipts
	all.mu.Lock()
	sent := r.settled != 0 && !r.lost
	r.lost = true
	if sent {
		r.settled = math.MaxUint64 // Until the store knows, every call counts as a duplicate.
	}
	all.mu.Unlock()
	if !sent {
		return
	}
	r.writing.Lock()
	defer r.writing.Unlock()
	if r.removed {
		if _, err := g.putEntries(context.Background(), r.entries...); err != nil {
			g.Logger.Warn("onceward: cannot record that an answer was lost", "namespace", g.Namespace, "error", err)
			return
		}
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	all.clock++
	r.settled = all.clock
}

// Cancelled records that the client has given a request up, and so will ignore its
// answer, even one that has been sent.
func (g *Guard) Cancelled(request string) {
	g.receipts.mu.Lock()
	var cancelled []*Receipt
	for _, r := range g.receipts.latest {
		if r.request == request && (r.settled == 0 || time.Since(r.sentAt) < lateCancelWindow) {
			cancelled = append(cancelled, r)
		}
	}
	g.receipts.mu.Unlock()
	for _, r := range cancelled {
		r.Lost()
	}
}

// asOfArrival returns listed, the entries of one identity, as they stood when r's
// request arrived, as far as this process knows better than the store.
func (r *Receipt) asOfArrival(identity string, listed []entry) []entry {
	all := &r.guard.receipts
	all.mu.Lock()
	defer all.mu.Unlock()
	delivered := map[string]bool{} // by run
	for _, other := range all.latest {
		switch {
		case other.settled == 0 || other.entries[0].call != identity:
		case other.settled > r.arrived:
			listed = append(listed, other.entries...)
		case !other.lost:
			for _, e := range other.entries {
				delivered[e.run] = true
			}
		}
	}
	return slices.DeleteFunc(listed, func(e entry) bool { return delivered[e.run] })
}
