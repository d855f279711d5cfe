package once

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/guard/verdict"
)

// spareRounds is how often a try may claim once its wait is over. A round ends
// undecided only when another caller has changed the record under it.
const spareRounds = 4

// call is one call of [Do].
//
// Its methods return an ending, or nil if the record has moved on and must be
// claimed again.
type call[T any] struct {
	store     *api.Store
	op        Op
	fn        func(context.Context) (T, error)
	reconcile func(context.Context, api.Record) (T, error)

	key       string // to claim: op's, or else that of a try that did not run
	waitUntil time.Time

	// A try takes over only the token that it first saw, and never one that was then
	// held by a running reconciler. Otherwise each waiting duplicate would reconcile
	// or rerun in turn.
	first, last api.Record
}

// try claims until it has run the function or knows why it may not.
func (c *call[T]) try(ctx context.Context) *ending[T] {
	c.waitUntil, c.first = time.Now().Add(c.op.Wait), api.Record{}
	for spare := spareRounds; spare > 0; {
		sent := time.Now()
		answer, err := c.store.Claim(ctx, c.op.claim(c.key))
		if err != nil {
			return storeFailed[T](c.last, err)
		}
		if end := c.keepUnderOwnKey(ctx, c.answered(ctx, answer, sent)); end != nil {
			return end
		}
		if !time.Now().Before(c.waitUntil) {
			spare--
		}
	}
	return c.unfinished(InProgress, c.last, nil)
}

// answered acts on the answer to a claim, unless that is a takeover which was granted.
func (c *call[T]) answered(ctx context.Context, answer api.Answer, sent time.Time) *ending[T] {
	record := answer.Record
	if c.last = record; c.first.Token == 0 {
		c.first = record
	}
	switch answer.Outcome {
	case api.Claimed:
		return c.run(ctx, c.hold(record, sent), false)
	case api.Replay:
		return replay[T](record)
	case api.InProgress:
		return c.follow(ctx, record)
	case api.InDoubt:
		return c.inDoubt(ctx, record)
	case api.StepHeld:
		if !c.op.sameAs(record) {
			return refused[T](StepHeld, record, nil)
		}
		return c.follow(ctx, record) // a duplicate, under another key
	case api.Stale: // the grant was released before a resend of the claim arrived
		return nil
	case api.Mismatch:
		return c.mismatched(ctx, record)
	case api.Sealed:
		return refused[T](Sealed, record, nil)
	case api.Expired:
		return refused[T](Expired, record, nil)
	}
	return refused[T](Unavailable, record, fmt.Errorf("this release does not know the outcome %q", answer.Outcome))
}

// follow waits for the call that record belongs to, and shares its outcome.
func (c *call[T]) follow(ctx context.Context, record api.Record) *ending[T] {
	for {
		wait := min(max(time.Until(c.waitUntil), 0), api.MaxWait)
		answer, err := c.store.Lookup(ctx, api.Lookup{Namespace: record.Namespace, Key: record.Key, Wait: wait})
		if err != nil && ctx.Err() != nil && record.State == api.StatePending {
			return c.unfinished(InProgress, record, context.Cause(ctx))
		} else if err != nil {
			return storeFailed[T](record, err)
		}
		switch record = answer.Record; {
		case !c.op.sameAs(record):
			return nil
		case record.State == api.StateCommitted:
			return replay[T](record)
		case record.State == api.StateInDoubt:
			return c.inDoubt(ctx, record)
		case record.State != api.StatePending:
			return nil
		case wait < api.MaxWait:
			return c.unfinished(InProgress, record, nil)
		}
	}
}

// unfinished refuses a duplicate of work that is running or in doubt. One that
// came under a fresh key is told which key to use.
func (c *call[T]) unfinished(code Code, record api.Record, cause error) *ending[T] {
	if c.op.Key != "" && c.op.Key != record.Key {
		code = StepHeld
	}
	return refused[T](code, record, cause)
}

// run runs the function under h, and records what came of it.
func (c *call[T]) run(ctx context.Context, h *holder, rerun bool) *ending[T] {
	done, err := perform(ctx, h, c.fn)
	if err != nil {
		done.verdict, done.err = verdict.NotRun, err
	}
	switch {
	case done.definite():
		return commit(ctx, h, done)
	case !verdict.RanNothing(done.verdict): // Only an explicit verdict may release the key.
		h.abandon(ctx, done.err.Error())
		return refused[T](InDoubt, h.record, done.err)
	case rerun: // that this run did nothing says nothing of the one before
		h.abandon(ctx, "a rerun did not run: "+done.err.Error())
		return &ending[T]{code: InDoubt, record: h.record, cause: done.err, transient: done.verdict == verdict.Transient}
	}
	switch err := h.release(ctx, done.err.Error()); {
	case errors.Is(err, ErrLeaseLost): // whoever has the key now may run it
		return refused[T](InProgress, h.record, both(done.err, err))
	case err != nil:
		return refused[T](NotRun, h.record, both(done.err, err))
	}
	c.key = h.record.Key // and so the downstream key stays the same
	return &ending[T]{code: NotRun, record: h.record, cause: done.err, transient: done.verdict == verdict.Transient}
}

func commit[T any](ctx context.Context, h *holder, done performed[T]) *ending[T] {
	var code Code
	owner := h.record.Key
	err := h.commit(ctx, done.stored, done.verdict == verdict.Final)
	switch {
	case done.verdict == verdict.Final: // recorded or not, it must never pass for a success
		code = Failed
	case errors.Is(err, ErrLeaseLost):
		code = Fenced
	case err != nil:
		code = Unrecorded
	}
	end := &ending[T]{Result: Result[T]{Value: done.value}, code: code, record: h.record, cause: both(done.err, err)}
	if err == nil {
		end.owner, end.record.Result = owner, done.stored
	}
	return end
}

// both joins the function's error and the store's, on one line.
func both(ours, stores error) error {
	switch {
	case stores == nil:
		return ours
	case ours == nil:
		return stores
	}
	return fmt.Errorf("%w; and that was not recorded: %w", ours, stores)
}
