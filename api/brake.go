package api

import (
	"context"
	"hash/maphash"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/base/relay"
)

const (
	// A namespace gets a second's worth of refusals at once. Each KiB of a result counts as one more.
	refusalSpacing = 10 * time.Millisecond
	refusalBurst   = time.Second

	longestBrake = time.Second
)

// brake slows a caller that is past a limit and calls again as fast as it is refused. The refusals
// write nothing, but such a caller would use all the processor time that it can get. So once a
// namespace has had its share of them, the next are held back for a moment.
//
// It never holds a reply that grants or settles a key, since a lease may be running. Nor does it hold one
// to a sender that has merged the calls of several callers, since other namespaces would wait behind it.
// That sender has its own brake.
type brake struct {
	mu        sync.Mutex
	usedUntil [256]time.Time // Namespaces are hashed to these, so a few may share one.
}

var brakeSeed = maphash.MakeSeed()

// hold waits if the results have refusals, and their namespace has had too many. It leaves the caller at
// least half of its time.
func (b *brake) hold(ctx context.Context, ops []Op, results []Result) {
	namespace, cost := refused(ops, results)
	if cost == 0 || relay.IsMerged(ctx) {
		return
	}
	pause := b.charge(namespace, time.Duration(cost)*refusalSpacing)
	if deadline, ok := ctx.Deadline(); ok {
		pause = min(pause, time.Until(deadline)/2)
	}
	if pause > 0 {
		backoff.Sleep(ctx, backoff.Jitter(pause))
	}
}

// refused returns the cost of the new records that have found no room, or zero if the reply must not wait.
func refused(ops []Op, results []Result) (namespace string, cost int) {
	for i := range results {
		err := results[i].Err
		noRoom := err != nil && (err.Code == OverLimit || err.Code == NoSpace)
		switch op := ops[i].(type) {
		case Claim:
			if results[i].Outcome == Claimed {
				return "", 0
			} else if noRoom {
				namespace, cost = op.Namespace, cost+1
			}
		case Mark:
			if noRoom {
				namespace, cost = op.Namespace, cost+1+len(op.Result)>>10
			}
		case Lookup:
		default:
			return "", 0
		}
	}
	return namespace, cost
}

// charge returns how far the namespace is past its share. The debt is capped, so it is soon forgotten.
func (b *brake) charge(namespace string, cost time.Duration) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	now, until := time.Now(), &b.usedUntil[maphash.String(brakeSeed, namespace)%uint64(len(b.usedUntil))]
	used := max(until.Sub(now), 0)
	*until = now.Add(min(used+cost, refusalBurst+longestBrake))
	return used - refusalBurst
}
