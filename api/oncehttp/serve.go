package oncehttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/guard"
)

// serve answers a request that has a key or a step.
func (x *exchange) serve() {
	result, err := x.do(x.r.Context())
	if result.Replayed && result.Value.RedirectPath == x.target.Path && x.target.Path != "" {
		x.keyPrefix = redirectedPrefix // The caller has followed that redirect.
		result, err = x.do(x.r.Context())
	}
	if err != nil {
		guard.Log(x.opts.Logger, x.method(), err)
	}
	warning := guard.Warning(err)
	code := once.CodeOf(err)
	switch {
	case x.written != nil:
		x.written.finish(warning)
	case code == "" || code == once.Failed || result.Reconciled:
		if warning != "" {
			x.w.Header().Set(WarningHeader, string(warning))
		}
		x.replay(result.Value)
	default:
		if code == once.NotKept {
			x.w.Header().Set(ReplayedHeader, "true")
		}
		x.refuse(x.refusalFor(err))
	}
}

// do runs the handler, or finds out why it may not.
func (x *exchange) do(ctx context.Context) (once.Result[response], error) {
	op := x.op()
	legacy := func() once.Op { return x.legacyOp(op) }
	held, err := x.legacyStepHeld(ctx)
	if err != nil {
		return once.Result[response]{}, storeError(err)
	}
	if held {
		op = legacy()
	}
	var reconcile once.Option[response]
	if x.opts.Reconcile != nil {
		reconcile = once.Reconcile(x.reconcile)
	}
	result, err := guard.Do(ctx, x.store, op, legacy, x.runHandler, reconcile)
	if result.Replayed && result.Key != op.Key { // This key was answered through its step.
		if err := x.reserveKey(ctx); err != nil {
			return once.Result[response]{}, storeError(err)
		}
	}
	return result, err
}

// storeError returns the failure of one of the guard's own calls as once.Do would.
func storeError(err error) error {
	if e, ok := errors.AsType[*api.Error](err); ok && e.Code == api.Invalid {
		return &once.Error{Code: once.Invalid, Err: err}
	}
	return &once.Error{Code: once.Unavailable, Err: err}
}

// handle runs the handler, and says what its response means.
func (x *exchange) runHandler(ctx context.Context) (response, error) {
	if err := x.checkReservation(ctx); err != nil {
		return response{}, once.DidNotRun(err)
	}
	handler, err := x.chooseHandler(ctx)
	if err != nil {
		return response{}, once.DidNotRun(err)
	}
	// A caller that is slow to read may use up only half of the work's time.
	rec := newRecorder(ctx, x.w, x.opts.Timeout/2)
	aborted := x.callHandler(ctx, handler, rec)
	verdict, err := rec.reportedVerdict()
	ended := context.Cause(ctx)
	if rec.status == 0 && (aborted != nil || ended != nil && verdict == "") {
		return response{}, fmt.Errorf("the handler gave no response: %w", errors.Join(aborted, ended))
	}
	rec.WriteHeader(defaultStatus(verdict))
	x.cors.Learn(x.r, rec.sent)
	if verdict == "" {
		verdict = x.verdictOn(rec)
		// A handler that is cut off may blame the request, and still have acted.
		if ended != nil && (verdict != Done || isRedirect(rec.status)) {
			err = fmt.Errorf("the handler answered %d after its context had ended: %w", rec.status, ended)
		}
	}
	truncated := errors.Join(aborted, rec.checkComplete())
	if truncated != nil && (verdict != NotRun || err != nil) {
		if rec.streaming { // Otherwise the caller has had nothing yet, and gets a refusal.
			x.written, rec.truncated = rec, true
		}
		return response{}, fmt.Errorf("%w, and was cut short: %w", statusError(rec.status), truncated)
	} else if truncated != nil { // The status alone says that nothing ran.
		rec.dropBody()
	}
	x.written = rec
	if err != nil {
		return response{}, err
	}
	return x.resultOf(ctx, rec, verdict)
}

// run calls the handler. It returns an error if the handler aborts its response,
// as a reverse proxy does when its upstream hangs up. Any other panic goes on.
func (x *exchange) callHandler(ctx context.Context, handler http.Handler, rec *recorder) (aborted error) {
	returned := false
	defer func() {
		if returned {
			return
		}
		p := recover()
		if p == http.ErrAbortHandler { //nolint:errorlint // net/http compares it the same way
			aborted = http.ErrAbortHandler
			return
		}
		grant, _ := once.GrantFrom(ctx)
		record := api.Record{Namespace: grant.Namespace, Key: grant.Key, Token: grant.Token}
		guard.Log(x.opts.Logger, x.method(), &once.Error{Code: once.InDoubt, Record: record, Err: errors.New("the handler did not return")})
		if p != nil { // It is nil for runtime.Goexit.
			panic(p)
		}
	}()
	handler.ServeHTTP(rec, x.guarded(ctx))
	returned = true
	return nil
}

// unwrittenStatus is that of a handler which wrote none. Only a success may be a 200.
func defaultStatus(reported Verdict) int {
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
	rec := newRecorder(ctx, x.w, 0)
	x.opts.Reconcile(rec, x.guarded(ctx), record)
	verdict, err := rec.reportedVerdict()
	switch {
	case err != nil:
		return response{}, err
	case verdict == NotRun:
		return response{}, once.DidNotRun(errors.New("the reconciler says so"))
	case rec.status == 0:
		return response{}, errors.New("the reconciler wrote no response")
	case verdict == "" && rec.status < http.StatusMultipleChoices:
		verdict = Done
	}
	if err := rec.checkComplete(); err != nil {
		return response{}, fmt.Errorf("the reconciler's response was cut short: %w", err)
	}
	return x.resultOf(ctx, rec, verdict)
}

// outcome returns the response, and its verdict as package once takes it.
func (x *exchange) resultOf(ctx context.Context, rec *recorder, verdict Verdict) (response, error) {
	switch {
	case verdict == NotRun:
		return response{}, once.DidNotRun(statusError(rec.status))
	// A step that stands for the key under other credentials must stay held.
	case verdict == Done, verdict == Final && x.sharedKey != "" && x.step == "":
		return x.stored(rec), nil
	case verdict != Final:
		return response{}, statusError(rec.status)
	}
	if err := cmp.Or(x.storeRedirect(ctx, rec), x.reserveKey(ctx)); err != nil {
		return response{}, err
	}
	return x.stored(rec), once.Final(statusError(rec.status))
}

type statusError int

func (s statusError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("the response was %d %s", int(s), http.StatusText(int(s))))
}
