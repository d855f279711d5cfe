package mcpguard

import (
	"context"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/base/names"
	"github.com/onceward/onceward/internal/guard/fingerprint"
)

// A store that is paused after a restore grants no claims, so the outbox can be read but not
// written. An entry then stays after its answer is delivered. That can cause one more replay, but
// never a second run.

// replayWhilePaused handles a call whose claim was refused with the error paused. If an identical
// call is committed and its answer is undelivered, it returns that answer. Otherwise it returns
// paused.
func (x *exchange) replayWhilePaused(ctx context.Context, op once.Op, paused error) (once.Result[stored], error) {
	none := once.Result[stored]{Key: op.Key}
	first, _, err := x.findEarlier(ctx, entry{key: op.Key})
	if err != nil || first == nil || first.record.State != api.StateCommitted {
		return none, paused
	}
	// Copy the answer to this call's key, so that its retry gets the same answer after the pause. A
	// paused store still accepts a mark.
	if op.Key != "" {
		copied := api.Mark{
			Namespace: op.Namespace, Key: op.Key, Fingerprint: op.Fingerprint,
			TTL: op.TTL, Note: names.CopyOf + first.key, Result: first.record.Result,
		}
		// Only the original may hold the step, so the copy gets the fingerprint that once.Do gives
		// its own copies.
		if op.Step != "" {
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

// checkNotPaused returns an error if the store would refuse a claim. It finds out by removing an
// entry that does not exist, which needs a claim and leaves nothing lasting.
func (x *exchange) checkNotPaused(ctx context.Context) error {
	_, err := x.writeEntries(ctx, api.MinDuration, []entry{{call: x.identity, run: "probe"}})
	return err
}
