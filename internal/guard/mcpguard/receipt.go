package mcpguard

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/base/tracing"
)

// A cancellation can cross its answer on the wire, and the answer's entries must then go back in
// the outbox. These limit how long and how many receipts are kept for that. A call can take two
// places in the list; see [Receipt.Sending].
const (
	lateCancelWindow = time.Minute
	maxReceipts      = 8192
)

// Receipt tracks one request from its arrival to the delivery of its answer.
//
// An answer's entries leave the outbox only after the answer is written, and by then the client's
// next call may have arrived. The guard therefore also orders arrivals and answers in memory. An
// identical call that arrives after the answer was sent is a new action. One that arrived before is
// a duplicate, whatever the outbox holds by the time that the call reads it.
type Receipt struct {
	guard     *Guard
	request   string
	arrived   uint64 // The value of receipts.clock when the request arrived.
	arrivedAt time.Time
	entries   []entry // Set before Sending. Other goroutines read them only after it.

	// These are protected by the mutex of the guard's receipts.
	settled uint64 // The value of receipts.clock when the answer was sent or lost, or zero until it is sent.
	sentAt  time.Time
	lost    bool

	writing sync.Mutex // Keeps the removal of the entries and their restoration in order.
	removed bool
}

// receipts holds the receipts of a guard's most recent calls.
type receipts struct {
	mu     sync.Mutex
	clock  uint64 // A logical clock that ticks at each arrival and each answer.
	latest []*Receipt
}

// Receive starts a receipt, and must be called as soon as a request arrives. request identifies it
// among the requests of all clients, for [Guard.Cancelled].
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

// HasEntries reports whether the answer has entries in the outbox. If it has none, its delivery
// need not be tracked.
func (r *Receipt) HasEntries() bool { return len(r.entries) > 0 }

// Sending records the moment from which an identical call counts as a new action. Call it when the
// client has read the answer or, if that cannot be observed, just before the answer is written.
// [Receipt.Sent] or [Receipt.Lost] must follow. Without a call of Sending, the answer counts as
// lost.
func (r *Receipt) Sending() {
	all := &r.guard.receipts
	all.mu.Lock()
	defer all.mu.Unlock()
	if r.HasEntries() && !r.lost {
		all.clock++
		r.settled, r.sentAt = all.clock, time.Now()
		// Add it again, because later arrivals may have pushed it out of the list.
		all.add(r)
	}
}

// Sent records that the client has the answer, by removing its entries from the outbox. It does
// nothing if the answer is known to be lost.
func (r *Receipt) Sent() {
	g := r.guard
	r.writing.Lock()
	g.receipts.mu.Lock()
	delivered := r.settled != 0 && !r.lost
	g.receipts.mu.Unlock()
	r.removed = delivered
	if delivered {
		g.removeEntries(tracing.Quiet(context.Background()), r.entries...)
	}
	r.writing.Unlock()
	if delivered {
		g.sweep(context.Background())
	}
}

// Lost records that the client does not have the answer. If [Receipt.Sent] has removed its entries,
// Lost puts them back.
func (r *Receipt) Lost() {
	g, all := r.guard, &r.guard.receipts
	all.mu.Lock()
	sent := r.settled != 0 && !r.lost
	r.lost = true
	if sent {
		// Until the entries are back in the store, every identical call counts as a duplicate.
		r.settled = math.MaxUint64
	}
	all.mu.Unlock()
	if !sent {
		return
	}
	r.writing.Lock()
	defer r.writing.Unlock()
	if r.removed {
		if _, err := g.putEntries(tracing.Quiet(context.Background()), r.entries...); err != nil {
			g.Logger.Warn("onceward: cannot record that an answer was lost", "namespace", g.Namespace, "error", err)
			return
		}
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	all.clock++
	r.settled = all.clock
}

// Cancelled records that the client has cancelled a request. The client will ignore the answer,
// even if it has already been sent.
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

// asOfArrival corrects listed, the outbox entries of one identity, to how they stood when r's
// request arrived. It adds the entries of answers that this process sent or lost after that moment,
// and drops those of answers that it had delivered before.
func (r *Receipt) asOfArrival(identity string, listed []entry) []entry {
	all := &r.guard.receipts
	all.mu.Lock()
	defer all.mu.Unlock()
	delivered := map[string]bool{} // Keyed by the name of the run.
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
