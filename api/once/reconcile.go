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
//
// A [Worker] takes the same function, and needs no caller to retry.
func Reconcile[T any](find func(ctx context.Context, record api.Record) (T, error)) Option[T] {
	return Option[T]{reconcile: find}
}

// handleDoubt acts on a record that is in doubt. If the call has a reconciler or may rerun, it
// takes the key over and does so. Otherwise it refuses the call.
func (c *call[T]) handleDoubt(ctx context.Context, record api.Record) *tryResult[T] {
	if c.reconcile == nil && !c.op.Rerun || record.Token != c.first.Token || beingReconciled(c.first) {
		return c.refuseUnfinished(InDoubt, record, nil)
	}
	answer, sent, err := c.takeOver(ctx, record)
	switch {
	case err != nil:
		return storeFailed[T](record, err)
	case answer.Outcome != api.Claimed:
		return c.handleAnswer(ctx, answer, sent)
	case c.op.Rerun:
		return c.run(ctx, c.hold(answer.Record, sent), true)
	}
	return c.runReconciler(ctx, answer, sent, record)
}

// takeOver claims a record that is in doubt, and also returns when it sent the claim.
func (c *call[T]) takeOver(ctx context.Context, record api.Record) (api.Answer, time.Time, error) {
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
	return answer, sent, err
}

// beingReconciled reports whether a running reconciler holds record. Only a reconciler's takeover
// leaves QuietSince set on a pending record.
func beingReconciled(record api.Record) bool {
	return record.State == api.StatePending && !record.QuietSince.IsZero()
}

// runReconciler asks the reconciler about the record doubted, and acts on what it finds. taken is the
// answer to the takeover.
func (c *call[T]) runReconciler(ctx context.Context, taken api.Answer, sent time.Time, doubted api.Record) *tryResult[T] {
	h := c.hold(taken.Record, sent)
	h.doubtNote = func(reason string) string { return notes.WithLatest(taken.Record.Note, "still in doubt: ", reason) }
	found, err := runUnderLease(ctx, h, "reconcile", func(ctx context.Context) (T, error) { return c.reconcile(ctx, doubted) })
	if err == nil {
		// The delay counts from the takeover's answer, because the old holder may have renewed its lease
		// after doubted was read.
		err = found.undecided(c.delayLeft(taken))
	}
	switch {
	case err != nil:
		h.abandon(ctx, err.Error())
		return c.refuseUnfinished(InDoubt, h.record, err)
	case found.definite():
		res := commit(ctx, h, found)
		res.Replayed, res.Reconciled = true, true
		return res
	case c.fn != nil:
		return c.releaseAndClaim(ctx, h.record)
	}
	h.op.Note = taken.Record.Note // A worker has no note of its own, so its release adds to the record's.
	if err := h.release(ctx, found.err.Error()); err != nil {
		return refused[T](InDoubt, h.record, joinErrors(found.err, err))
	}
	return refused[T](NotRun, h.record, found.err)
}

// delayLeft returns how much of the settling delay remained at the time of an answer, which must precede
// the reconciler's start. A request could otherwise land between the reconciler's query and its return.
// If the store gives no QuietSince, the whole delay is left.
func (c *call[T]) delayLeft(answer api.Answer) time.Duration {
	return c.op.Settle - answer.Now.Sub(cmp.Or(answer.Record.QuietSince, answer.Now))
}

// undecided returns why a reconciler's result does not settle its key, or nil if it does.
func (p fnResult[T]) undecided(delayLeft time.Duration) error {
	switch {
	case p.definite():
	case p.verdict != verdict.NotRun:
		return fmt.Errorf("reconciling could not tell: %w", p.err)
	case delayLeft > 0:
		return fmt.Errorf("reconciling found no trace, which counts only in another %s: %w", delayLeft.Round(time.Millisecond), p.err)
	}
	return nil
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
