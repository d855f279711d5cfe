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

// Reconcile lets [Do] settle a key that it finds in doubt. Do takes the key
// over, which shuts out other reconcilers, and calls find with the record as it
// was. find asks downstream what happened, causes no effect itself, and returns:
//
//	nil             it ran: the value is stored and replayed
//	Final(err)      it failed for good: the failure is stored and replayed
//	DidNotRun(err)  there is no trace of it
//	anything else   it cannot tell: the key stays in doubt
//
// No trace may only mean that the request is still on its way. So it counts once
// the last run has been silent for [Op.Settle], and Do then runs the function.
// Until then the key stays in doubt. To find, [Transient] is any other error:
// that its own question was not sent says nothing of the work.
func Reconcile[T any](find func(ctx context.Context, record api.Record) (T, error)) Option[T] {
	return Option[T]{reconcile: find}
}

// inDoubt takes record over, if the call has a way to settle it.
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
	// A takeover cannot be withdrawn, so its answer is waited for.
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
	// The takeover's answer gives the time, since the holder may have been back after
	// record was read. A store that gives none must not pass for one with no delay left.
	quietSince := cmp.Or(answer.Record.QuietSince, answer.Now)
	// The delay must be over before the question is asked, not just answered.
	return c.runReconciler(ctx, h, record, c.op.Settle-answer.Now.Sub(quietSince))
}

func beingReconciled(record api.Record) bool {
	return record.State == api.StatePending && !record.QuietSince.IsZero()
}

// settle asks the reconciler about doubted, whose settling delay has this long
// left, and acts on what it finds.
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

// startOver trades a reconciler's grant for an ordinary one. That ends the doubt,
// so a crash in the coming run starts a settling delay of its own. One batch does
// it, so that no duplicate slips in under another downstream key.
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
