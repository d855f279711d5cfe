package once

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/guard/notes"
	"github.com/onceward/onceward/internal/guard/verdict"
)

// Reconcile lets [Do] reconcile a key that it finds in doubt. Do takes the key over, which shuts
// out other reconcilers, and calls find with the record as it was before the takeover. The find
// function asks the downstream service what happened, causes no effect itself, and returns:
//
//	nil             the work ran, so the value is stored and replayed
//	Final(err)      the work failed for good, so the failure is stored and replayed
//	DidNotRun(err)  there is no trace of the work
//	anything else   find cannot tell, so the key stays in doubt
//
// A request that has left no trace may still be on its way. Do therefore accepts DidNotRun only
// once the last run has been silent for [Op.Settle], and then runs the function. Until then the key
// stays in doubt.
//
// A [Transient] error from find leaves the key in doubt too. It says that find's own request was
// not sent, which proves nothing about the work.
func Reconcile[T any](find func(ctx context.Context, record api.Record) (T, error)) Option[T] {
	return Option[T]{reconcile: find}
}

// handleDoubt acts on a record that is in doubt. If the call has a reconciler or may rerun, it
// takes the key over and does so. Otherwise it refuses the call.
func (c *call[T]) handleDoubt(ctx context.Context, record api.Record) *tryResult[T] {
	if c.reconcile == nil && !c.op.Rerun || record.Token != c.first.Token || beingReconciled(c.first) {
		return c.refuseUnfinished(InDoubt, record, nil)
	}
	takeover := c.op.claim(record.Key)
	takeover.Takeover, takeover.Reconcile = record.Token, !c.op.Rerun
	takeover.Fingerprint = cmp.Or(c.op.Fingerprint, api.Empty)
	takeover.Note = cmp.Or(c.op.Note, api.Empty)
	if takeover.Reconcile {
		takeover.Note = "" // The record keeps its own, which describes the run in doubt.
	}
	// A takeover cannot be withdrawn, so wait for its answer even if ctx ends.
	sent := time.Now()
	answer, err := c.store.Claim(context.WithoutCancel(ctx), takeover)
	switch {
	case err != nil:
		return storeFailed[T](record, err)
	case answer.Outcome != api.Claimed:
		return c.handleAnswer(ctx, answer, sent)
	case c.op.Rerun:
		return c.run(ctx, c.hold(answer.Record, sent), true)
	}
	h := c.hold(answer.Record, sent)
	h.doubtNote = func(reason string) string { return notes.WithLatest(answer.Record.Note, "still in doubt: ", reason) }
	// Take QuietSince from the takeover's answer, because the old holder may have renewed its lease
	// after record was read. If the store gives no QuietSince, the whole delay is left.
	quietSince := cmp.Or(answer.Record.QuietSince, answer.Now)
	// The delay must be over before the reconciler starts, and not merely before it returns: a
	// request could land between the reconciler's query and its return.
	return c.runReconciler(ctx, h, record, c.op.Settle-answer.Now.Sub(quietSince))
}

// beingReconciled reports whether a running reconciler holds record. Only a reconciler's takeover
// leaves QuietSince set on a pending record.
func beingReconciled(record api.Record) bool {
	return record.State == api.StatePending && !record.QuietSince.IsZero()
}

// runReconciler asks the reconciler about the record doubted, and acts on what it finds. left is
// how much of the settling delay remains.
func (c *call[T]) runReconciler(ctx context.Context, h *holder, doubted api.Record, left time.Duration) *tryResult[T] {
	found, err := runUnderLease(ctx, h, func(ctx context.Context) (T, error) { return c.reconcile(ctx, doubted) })
	switch {
	case err != nil:
	case found.definite():
		res := commit(ctx, h, found)
		res.Replayed, res.Reconciled = true, true
		return res
	case found.verdict != verdict.NotRun:
		err = fmt.Errorf("reconciling could not tell: %w", found.err)
	case left > 0:
		err = fmt.Errorf("reconciling found no trace, which counts only in another %s: %w", left.Round(time.Millisecond), found.err)
	default:
		return c.releaseAndClaim(ctx, h.record)
	}
	h.abandon(ctx, err.Error())
	return c.refuseUnfinished(InDoubt, h.record, err)
}

// releaseAndClaim exchanges a reconciler's grant for an ordinary one, and runs the function. The
// release ends the old doubt, so a crash in the new run starts a settling delay of its own. Both
// operations go in one batch, so that no duplicate can take the step in between and run under
// another downstream key.
func (c *call[T]) releaseAndClaim(ctx context.Context, held api.Record) *tryResult[T] {
	sent := time.Now()
	results, err := c.store.Batch(context.WithoutCancel(ctx),
		api.Release{Namespace: held.Namespace, Key: held.Key, Token: held.Token},
		c.op.claim(held.Key))
	if err != nil {
		return storeFailed[T](held, err)
	}
	if claim := results[1]; claim.Err != nil {
		return storeFailed[T](held, claim.Err)
	}
	return c.handleAnswer(ctx, results[1].Answer, sent)
}
