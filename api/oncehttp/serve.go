package oncehttp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/guarding"
	"github.com/onceward/onceward/internal/refusal"
)

// serve answers a request that has a key or a step.
func (x *exchange) serve(next http.Handler) {
	var reconcile once.Option[response]
	if x.opts.Reconcile != nil {
		reconcile = once.Reconcile(x.reconcile)
	}
	handle := func(ctx context.Context) (response, error) { return x.handle(ctx, next) }
	result, err := once.Do(x.r.Context(), x.store, x.op(), handle, reconcile)

	code := once.CodeOf(err)
	if err != nil {
		guarding.Log(x.opts.Logger, x.route(x.target()), err)
	}
	if warning := guarding.Warning(err); warning != "" && (x.written != nil || result.Reconciled) {
		x.warn(warning)
	}
	switch {
	case x.written != nil:
		x.written.finish()
	case code == "" || code == once.Failed || result.Reconciled:
		x.replay(result.Value)
	default:
		if code == once.NotKept {
			x.w.Header().Set(ReplayedHeader, "true")
		}
		failure, _ := errors.AsType[*once.Error](err)
		x.refuse(*x.refusalFor(failure))
	}
}

func (x *exchange) warn(warning once.Code) {
	header := x.w.Header()
	if x.written != nil {
		header = x.written.sent
	}
	header.Set(WarningHeader, string(warning))
}

// handle runs the handler, and says what its response means.
func (x *exchange) handle(ctx context.Context, next http.Handler) (response, error) {
	// A caller that is slow to read may use up only half of the work's time.
	rec, returned := newRecorder(x.w, x.opts.Timeout/2), false
	defer func() {
		if grant, _ := once.GrantFrom(ctx); !returned {
			x.opts.Logger.Warn("onceward: in_doubt", "call", x.route(x.target()), "namespace", grant.Namespace, "key", grant.Key, "error", "the handler was aborted")
		}
	}()
	next.ServeHTTP(rec, x.guarded(ctx))
	returned = true
	verdict, reported, err := rec.verdict()
	if ended := context.Cause(ctx); ended != nil && !reported && rec.status == 0 {
		return response{}, fmt.Errorf("the handler gave up: %w", ended)
	}
	rec.WriteHeader(unwrittenStatus(verdict))
	x.written = rec
	if !reported {
		// A handler that is cut off may blame the request, and still have acted.
		if verdict = x.opts.Policy(rec.status); verdict != Done && ctx.Err() != nil {
			err = fmt.Errorf("the handler answered %d after its context had ended: %w", rec.status, context.Cause(ctx))
		}
	}
	if err != nil {
		return response{}, err
	}
	return rec.outcome(verdict)
}

// unwrittenStatus is that of a handler which wrote none. Only a success may be a 200.
func unwrittenStatus(reported Verdict) int {
	switch reported {
	case "", Done:
		return http.StatusOK
	case NotRun:
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

// reconcile runs the reconciler. Its statuses are about its own inquiry, so the
// policy has no say: a 429 from downstream is no proof that nothing ran.
func (x *exchange) reconcile(ctx context.Context, record api.Record) (response, error) {
	rec := newRecorder(x.w, 0)
	x.opts.Reconcile(rec, x.guarded(ctx), record)
	verdict, reported, err := rec.verdict()
	switch {
	case err != nil:
		return response{}, err
	case verdict == NotRun:
		return response{}, once.DidNotRun(errors.New("the reconciler says so"))
	case rec.status == 0:
		return response{}, errors.New("the reconciler wrote no response")
	case !reported && rec.status < http.StatusMultipleChoices:
		verdict = Done
	}
	return rec.outcome(verdict)
}

// outcome returns the response, and its verdict as package once takes it.
func (rec *recorder) outcome(verdict Verdict) (response, error) {
	if verdict == NotRun {
		return response{}, once.DidNotRun(statusError(rec.status))
	}
	if declared := rec.declaredLength(); declared > rec.length {
		return response{}, fmt.Errorf("%w, with %d of its %d bytes", statusError(rec.status), rec.length, declared)
	}
	switch verdict {
	case Done:
		return rec.response(), nil
	case Final:
		return rec.response(), once.Final(statusError(rec.status))
	}
	return response{}, statusError(rec.status)
}

func statusError(status int) error {
	return errors.New(strings.TrimSpace(fmt.Sprintf("the response was %d %s", status, http.StatusText(status))))
}

// refusalFor keeps the cause to the log: it may name hosts of the store.
func (x *exchange) refusalFor(e *once.Error) *refusal.Refusal {
	switch e.Code {
	case once.InProgress:
		return refuse(refusal.InProgress, "The first request is still running. Send this one again shortly, unchanged.")
	case once.InDoubt:
		return refuse(refusal.InDoubt, "This request may have taken effect, and will not run again until that is settled. Do not send it under a new key.")
	case once.StepHeld:
		return x.stepHeld(e.Record)
	case once.Mismatch:
		return refuse(refusal.Mismatch, "This key was used with another method, path, query or body. A retry must repeat that request; only a new one may have a new key.")
	case once.Sealed, once.Expired:
		return refuse(refusal.Sealed, "This key has been barred from running.")
	case once.NotKept:
		return refuse(refusal.NotKept, notKept)
	case once.Invalid:
		return refuse(refusal.Invalid, "The request's step must be UTF-8, with no control characters.")
	}
	return refuse(refusal.Unavailable, "The record of requests cannot be reached, so this one was not run. Send it again shortly, unchanged.")
}

func (x *exchange) stepHeld(holder api.Record) *refusal.Refusal {
	state := "is done"
	switch holder.State {
	case api.StatePending:
		state = "is still running"
	case api.StateInDoubt:
		state = "may have taken effect"
	}
	refused := refuse(refusal.StepHeld, "Another request for this step %s, so this one was not run.", state)
	if key, callers := strings.CutPrefix(holder.Key, x.prefix); callers {
		refused.Key = key
		refused.Detail += fmt.Sprintf(" Its key is %q.", key)
	}
	return refused
}
