package once

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/guard/verdict"
)

// maxLateClaims is how many undecided claims a try may make after Op.Wait has run out. A claim is
// undecided only when another caller has changed the record in the meantime.
const maxLateClaims = 4

// call is the state of one call of [Do].
//
// A method that returns a *tryResult returns nil if another caller has changed the record, and the
// key must therefore be claimed again.
type call[T any] struct {
	store     *api.Store
	op        Op
	fn        func(context.Context) (T, error) // nil in a [Worker]
	reconcile func(context.Context, api.Record) (T, error)

	// key is the key to claim. It starts as the Op's key. After a try that released its key, it
	// is the key of that try, which the store may have minted.
	key string

	waitUntil time.Time // when the current try stops waiting for an original that is running

	// first is the first record that the current try saw, and last is the record from the latest
	// claim. A try takes over only the token in first, and never one that a running reconciler held
	// then. Otherwise each waiting duplicate would reconcile or rerun in turn.
	first, last api.Record
}

// try claims the key, repeatedly if need be, until it has run the function or knows why it must
// not.
func (c *call[T]) try(ctx context.Context) *tryResult[T] {
	c.waitUntil, c.first = time.Now().Add(c.op.Wait), api.Record{}
	for left := maxLateClaims; left > 0; {
		sent := time.Now()
		answer, err := c.store.Claim(ctx, c.op.claim(c.key))
		if err != nil {
			return storeFailed[T](c.last, err)
		}
		res := c.copyToOwnKey(ctx, c.handleAnswer(ctx, answer, sent))
		if res != nil {
			return res
		}
		if !time.Now().Before(c.waitUntil) {
			left--
		}
	}
	return c.refuseUnfinished(InProgress, c.last, nil)
}

// handleAnswer acts on the answer to a claim that was sent at the given time. It must not be given
// a successful takeover, which it would treat as a first run.
func (c *call[T]) handleAnswer(ctx context.Context, answer api.Answer, sent time.Time) *tryResult[T] {
	record := answer.Record
	c.last = record
	if c.first.Token == 0 {
		c.first = record
	}
	switch answer.Outcome {
	case api.Claimed:
		return c.run(ctx, c.hold(record, sent), false)
	case api.Replay:
		return replay[T](record)
	case api.InProgress:
		return c.awaitOriginal(ctx, record)
	case api.InDoubt:
		return c.handleDoubt(ctx, record)
	case api.StepHeld:
		if !c.op.sameAs(record) {
			return refused[T](StepHeld, record, nil)
		}
		return c.awaitOriginal(ctx, record) // This call is a duplicate under another key.
	case api.Stale: // The grant was released before a resend of the claim arrived.
		return nil
	case api.Mismatch:
		return c.handleMismatch(ctx, record)
	case api.Sealed:
		return refused[T](Sealed, record, nil)
	case api.Expired:
		return refused[T](Expired, record, nil)
	}
	return refused[T](Unavailable, record, fmt.Errorf("this release does not know the outcome %q", answer.Outcome))
}

// awaitOriginal waits for the call that holds record, and shares its outcome. The store caps the
// wait of one lookup, so a long wait takes several.
func (c *call[T]) awaitOriginal(ctx context.Context, record api.Record) *tryResult[T] {
	for {
		wait := min(max(time.Until(c.waitUntil), 0), api.MaxWait)
		answer, err := c.store.Lookup(ctx, api.Lookup{Namespace: record.Namespace, Key: record.Key, Wait: wait})
		if err != nil && ctx.Err() != nil && record.State == api.StatePending {
			return c.refuseUnfinished(InProgress, record, context.Cause(ctx))
		} else if err != nil {
			return storeFailed[T](record, err)
		}
		record = answer.Record
		switch {
		case !c.op.sameAs(record):
			return nil
		case record.State == api.StateCommitted:
			return replay[T](record)
		case record.State == api.StateInDoubt:
			return c.handleDoubt(ctx, record)
		case record.State != api.StatePending:
			return nil
		case wait < api.MaxWait:
			return c.refuseUnfinished(InProgress, record, nil)
		}
	}
}

// refuseUnfinished refuses a duplicate of work that is running or in doubt. A duplicate that came
// under a fresh key gets [StepHeld] in place of code, which tells it to retry under record's key.
func (c *call[T]) refuseUnfinished(code Code, record api.Record, cause error) *tryResult[T] {
	if c.op.Key != "" && c.op.Key != record.Key {
		code = StepHeld
	}
	return refused[T](code, record, cause)
}

// run runs the function under h's grant, and records the outcome. rerun says that the grant came
// from taking over a key in doubt.
func (c *call[T]) run(ctx context.Context, h *holder, rerun bool) *tryResult[T] {
	ran, err := runUnderLease(ctx, h, "effect", c.fn)
	if err != nil {
		ran.verdict, ran.err = verdict.NotRun, err
	}
	res := c.record(ctx, h, ran, rerun)
	res.ran = err == nil
	return res
}

// record commits, abandons or releases h's grant, as the function's result calls for.
func (c *call[T]) record(ctx context.Context, h *holder, ran fnResult[T], rerun bool) *tryResult[T] {
	switch {
	case ran.definite():
		return commit(ctx, h, ran)
	case !verdict.RanNothing(ran.verdict): // Only an explicit verdict may release the key.
		h.abandon(ctx, ran.err.Error())
		return refused[T](InDoubt, h.record, ran.err)
	case rerun: // This run did nothing, but the earlier run is still in doubt.
		h.abandon(ctx, "a rerun did not run: "+ran.err.Error())
		return &tryResult[T]{code: InDoubt, record: h.record, cause: ran.err, transient: ran.verdict == verdict.Transient}
	}
	err := h.release(ctx, ran.err.Error())
	switch {
	case errors.Is(err, ErrLeaseLost): // The key's new holder may be running the work.
		return refused[T](InProgress, h.record, joinErrors(ran.err, err))
	case err != nil:
		return refused[T](NotRun, h.record, joinErrors(ran.err, err))
	}
	c.key = h.record.Key // A retry reuses a minted key, so its downstream key stays the same.
	return &tryResult[T]{code: NotRun, record: h.record, cause: ran.err, transient: ran.verdict == verdict.Transient}
}

// commit records a success or a final failure under h's grant.
func commit[T any](ctx context.Context, h *holder, ran fnResult[T]) *tryResult[T] {
	res := &tryResult[T]{Result: Result[T]{Value: ran.value}}
	owner := h.record.Key
	err := h.commit(ctx, ran.stored, ran.verdict == verdict.Final)
	switch {
	case ran.verdict == verdict.Final: // Fenced and Unrecorded would imply that the work succeeded.
		res.code = Failed
	case errors.Is(err, ErrLeaseLost):
		res.code = Fenced
	case err != nil:
		res.code = Unrecorded
	}
	res.record, res.cause = h.record, joinErrors(ran.err, err)
	if err == nil {
		res.owner, res.record.Result = owner, ran.stored
	}
	return res
}

// joinErrors joins the function's error and the store's, either of which may be nil. Unlike
// errors.Join, it keeps the text on one line.
func joinErrors(fnErr, storeErr error) error {
	if fnErr == nil || storeErr == nil {
		return cmp.Or(fnErr, storeErr)
	}
	return fmt.Errorf("%w; and that was not recorded: %w", fnErr, storeErr)
}
