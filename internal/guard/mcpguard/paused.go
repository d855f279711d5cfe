package mcpguard

import (
	"context"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/guard/fingerprint"
	"github.com/onceward/onceward/internal/guard/notes"
)

// A paused store grants no claim, so the outbox can be read but not written. An entry
// therefore outlives the delivery of its answer. As after any failure to remove one,
// that can cause one more replay, but never a second run.

// replayWhilePaused answers a call whose claim was refused with paused, if the client
// has not had the answer of an identical call. Otherwise it returns that refusal.
func (x *exchange) replayWhilePaused(ctx context.Context, op once.Op, paused error) (once.Result[stored], error) {
	none := once.Result[stored]{Key: op.Key}
	first, _, err := x.findEarlier(ctx, entry{key: op.Key})
	if err != nil || first == nil || first.record.State != api.StateCommitted {
		return none, paused
	}
	if op.Key != "" { // The key's own retry must get the same answer after the pause.
		copied := api.Mark{
			Namespace: op.Namespace, Key: op.Key, Fingerprint: op.Fingerprint,
			TTL: op.TTL, Note: notes.CopyOf + first.key, Result: first.record.Result,
		}
		if op.Step != "" { // A copy may not hold the step, so it takes the form that once.Do gives one.
			copied.Fingerprint = fingerprint.OfCopy(op.Fingerprint, op.Step)
		}
		answer, _ := x.store.Mark(ctx, copied)
		if answer.Outcome != api.Claimed {
			return none, paused
		}
	}
	kept, final := readStored(first.record.Result)
	result := once.Result[stored]{Value: kept, Key: first.key, Replayed: true}
	if final {
		return result, &once.Error{Code: once.Failed}
	}
	return result, nil
}

// checkNotPaused fails if the store would refuse a grant. It finds out by removing an
// entry that does not exist, since that takes a grant and leaves nothing behind.
func (x *exchange) checkNotPaused(ctx context.Context) error {
	_, err := x.writeEntries(ctx, api.MinDuration, []entry{{call: x.identity, run: "probe"}})
	return err
}
