package once

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/base/grantkey"
	"github.com/onceward/onceward/internal/guard/notes"
	"github.com/onceward/onceward/internal/guard/verdict"
	"github.com/onceward/onceward/internal/proto/fault"
)

// A commit or a release that fails with a temporary error is sent again. The pauses start at
// firstResendPause and double. The holder gives up after one lease or maxResendTime, whichever is
// less.
const (
	firstResendPause = 20 * time.Millisecond
	maxResendTime    = 30 * time.Second
)

// holder holds one grant, from its claim until it is committed, released or abandoned.
type holder struct {
	store  *api.Store
	op     *Op
	record api.Record // as last seen
	sent   time.Time  // when the claim was sent; the lease cannot have begun earlier

	// doubtNote returns the note that the record gets if the grant is abandoned.
	doubtNote func(reason string) string
}

func (c *call[T]) hold(record api.Record, sent time.Time) *holder {
	return &holder{
		store: c.store, op: &c.op, record: record, sent: sent,
		doubtNote: func(reason string) string { return notes.WithLine(c.op.Note, "in doubt: "+reason) },
	}
}

// fnResult is what the user's function or reconciler returned.
type fnResult[T any] struct {
	value   T
	err     error
	verdict verdict.Verdict
	stored  []byte // the encoded result to commit, if the result is definite
}

// definite reports whether the function succeeded or failed for good. Only then is its result
// committed.
func (p fnResult[T]) definite() bool { return p.err == nil || p.verdict == verdict.Final }

// runUnderLease calls fn under the named span, and renews h's lease until fn returns. It returns an error
// only if it could not start fn. If fn panics or exits its goroutine, the grant is abandoned.
func runUnderLease[T any](ctx context.Context, h *holder, span string, fn func(context.Context) (T, error)) (ran fnResult[T], _ error) {
	work, cancel := context.WithCancelCause(h.workContext(ctx))
	defer cancel(nil)
	if work.Err() != nil {
		return ran, context.Cause(work)
	}
	lease, err := keepLease(ctx, h, cancel)
	if err != nil {
		return ran, err
	}
	if h.op.Timeout > 0 {
		var stop context.CancelFunc
		work, stop = context.WithTimeout(work, h.op.Timeout)
		defer stop()
	}

	returned := false
	defer func() {
		lease.stop()
		if returned {
			return
		}
		if p := recover(); p != nil {
			h.abandon(ctx, fmt.Sprint("panic: ", p))
			panic(p)
		}
		h.abandon(ctx, "its goroutine exited")
	}()
	ran.value, ran.err = inSpan(work, span, h.op.Namespace, fn)
	ran.verdict = verdict.Of(ran.err)
	if ran.definite() {
		ran.stored = encode(ran.value, ran.err)
	} else if errors.Is(context.Cause(work), ErrLeaseLost) && !errors.Is(ran.err, ErrLeaseLost) {
		ran.err = fmt.Errorf("%w: %w", ErrLeaseLost, ran.err)
	}
	returned = true
	return ran, nil
}

// workContext returns ctx with the grant, and without its cancellation if the Op is detached.
func (h *holder) workContext(ctx context.Context) context.Context {
	if h.op.Detach {
		ctx = context.WithoutCancel(ctx)
	}
	grant := Grant{Namespace: h.record.Namespace, Key: h.record.Key, Token: h.record.Token}
	return context.WithValue(ctx, grantKey{}, grant)
}

func (h *holder) commit(ctx context.Context, result []byte, freeStep bool) error {
	r := h.record
	op := api.Commit{Namespace: r.Namespace, Key: r.Key, Token: r.Token, Result: result, FreeStep: freeStep}
	if note, ok := ctx.Value(grantkey.CommitNote{}).(*string); ok {
		op.Note = *note
	}
	return h.sendOutcome(ctx, op)
}

func (h *holder) release(ctx context.Context, reason string) error {
	r := h.record
	return h.sendOutcome(ctx, api.Release{Namespace: r.Namespace, Key: r.Key, Token: r.Token, Note: notes.WithLine(h.op.Note, "did not run: "+reason)})
}

// abandon puts the key in doubt, with the reason in its note. It tries only once: if it fails, the
// key falls into doubt anyway when the lease ends, and only the reason is lost.
func (h *holder) abandon(ctx context.Context, reason string) {
	r := h.record
	op := api.Abandon{Namespace: r.Namespace, Key: r.Key, Token: r.Token, Note: h.doubtNote(reason)}
	answer, err := h.store.Do(context.WithoutCancel(ctx), op)
	if err == nil {
		h.record = answer.Record
	}
}

// sendOutcome sends a commit or a release, even if ctx has ended, and resends it after temporary
// errors. It returns the store's error, or [ErrLeaseLost] if the token no longer holds the key.
func (h *holder) sendOutcome(ctx context.Context, op api.Op) error {
	ctx = context.WithoutCancel(ctx)
	giveUp := time.Now().Add(min(h.op.Lease, maxResendTime))
	for pauses := 0; ; pauses++ {
		answer, err := h.store.Do(ctx, op)
		if err == nil {
			h.record = answer.Record
			if answer.Outcome != api.OK {
				return ErrLeaseLost
			}
			return nil
		}
		left := time.Until(giveUp)
		if left <= 0 || !fault.Transient(err) || errors.Is(err, fault.ErrClosed) {
			return err
		}
		time.Sleep(min(backoff.Pause(firstResendPause, pauses), left))
	}
}
