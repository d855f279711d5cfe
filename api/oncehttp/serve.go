package oncehttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/base/scopes"
	"github.com/onceward/onceward/internal/guard"
)

// serve answers a request that has a key or a step.
func (x *exchange) serve(ctx context.Context) {
	result, err := x.do(ctx)
	if result.Replayed && result.Value.RedirectPath == x.target.Path && x.target.Path != "" {
		// The key's stored response is a slash redirect to this very path, so the caller has
		// followed it. This request runs under a record of its own; see redirect.go.
		x.keyPrefix = scopes.Redirected
		result, err = x.do(ctx)
	}
	if err != nil {
		guard.Log(x.opts.Logger, x.method(), err)
	}
	warning := guard.Warning(err)
	code := once.CodeOf(err)
	x.outcome.InDoubt = x.outcome.Ran && guard.LeftInDoubt(err)
	x.outcome.Replayed = !x.outcome.Ran && result.Replayed
	switch {
	case x.written != nil:
		x.written.finish(warning)
	case code == once.Failed && x.opts.Webhook:
		x.acknowledge()
	case code == "" || code == once.Failed || result.Reconciled:
		if warning != "" {
			x.w.Header().Set(WarningHeader, string(warning))
		}
		x.replay(result.Value, code == once.Failed)
	default:
		if code == once.NotKept {
			x.w.Header().Set(ReplayedHeader, "true")
		}
		x.refuse(x.refusalFor(err))
	}
}

// do passes the request to once.Do, which runs the handler, replays a stored response, or returns
// the reason why the request must be refused.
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
	if result.Replayed && result.Key != op.Key { // The response is that of the key which holds the step.
		if err := x.reserveKey(ctx); err != nil {
			return once.Result[response]{}, storeError(err)
		}
	}
	return result, err
}

// storeError wraps an error from one of the guard's own calls to the store, as once.Do wraps the
// errors from its calls.
func storeError(err error) error {
	if once.CodeOf(err) != once.Other {
		return err
	}
	if e, ok := errors.AsType[*api.Error](err); ok && e.Code == api.Invalid {
		return &once.Error{Code: once.Invalid, Err: err}
	}
	return &once.Error{Code: once.Unavailable, Err: err}
}

// runHandler is the function that once.Do runs. It calls the handler, decides the verdict on its
// response, and sets x.written if the caller is to get that response.
func (x *exchange) runHandler(ctx context.Context) (response, error) {
	if err := x.checkReservation(ctx); err != nil {
		return response{}, once.DidNotRun(err)
	}
	handler, err := x.chooseHandler(ctx)
	if err != nil {
		return response{}, once.DidNotRun(err)
	}
	// A caller that reads a streamed response slowly may use up at most half of the timeout.
	rec := newRecorder(ctx, x.w, x.opts.Timeout/2)
	x.outcome = Outcome{Ran: true, InDoubt: true} // This stands if the handler panics.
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
		// A handler whose context has ended may answer with a 4xx or a redirect although it has
		// acted, so only a success is believed then.
		if ended != nil && (verdict != Done || isRedirect(rec.status)) {
			err = fmt.Errorf("the handler answered %d after its context had ended: %w", rec.status, ended)
		}
	}
	truncated := errors.Join(aborted, rec.checkComplete())
	if truncated != nil && (verdict != NotRun || err != nil) {
		if rec.streaming { // Otherwise nothing has been sent yet, and the caller gets a refusal.
			x.written, rec.truncated = rec, true
		}
		return response{}, fmt.Errorf("%w, and was cut short: %w", rec.reason(), truncated)
	} else if truncated != nil { // The verdict NotRun holds without the body.
		rec.dropBody()
	}
	x.written = rec
	if err != nil {
		return response{}, err
	}
	return x.resultOf(ctx, rec, verdict)
}

// callHandler calls handler. It returns an error if the handler aborts its response with
// [http.ErrAbortHandler], as a reverse proxy does when its upstream hangs up. Any other panic is
// logged and continues.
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
		if p != nil { // p is nil if the handler called runtime.Goexit.
			panic(p)
		}
	}()
	handler.ServeHTTP(rec, x.guarded(ctx))
	returned = true
	return nil
}

// defaultStatus returns the status for a handler that wrote none. Unlike net/http, it does not send
// a 200 if the handler has reported a failure.
func defaultStatus(reported Verdict) int {
	switch reported {
	case "", Done:
		return http.StatusOK
	case NotRun:
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

// reconcile runs [Options.Reconcile]. The policy is not applied, because a reconciler's status
// describes its own query and not the original work. For example, a 429 from downstream does not
// prove that the work never ran.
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
		return response{}, errors.New(cmp.Or(rec.header.Get(NoteHeader), "the reconciler wrote no response"))
	case verdict == "" && rec.status < http.StatusMultipleChoices:
		verdict = Done
	}
	if err := rec.checkComplete(); err != nil {
		return response{}, fmt.Errorf("the reconciler's response was cut short: %w", err)
	}
	return x.resultOf(ctx, rec, verdict)
}

// resultOf converts a response and its verdict to the value and the error that once.Do expects.
func (x *exchange) resultOf(ctx context.Context, rec *recorder, verdict Verdict) (response, error) {
	switch {
	case verdict == NotRun:
		return response{}, once.DidNotRun(rec.reason())
	// Under a credential, a request with no step of its own holds a step that stands for its key. A
	// final failure would free that step for other credentials, so it is committed as a success.
	case verdict == Done, verdict == Final && x.sharedKey != "" && x.step == "":
		return x.stored(rec), nil
	case verdict != Final:
		return response{}, rec.reason()
	}
	if err := cmp.Or(x.storeRedirect(ctx, rec), x.reserveKey(ctx)); err != nil {
		return response{}, err
	}
	return x.stored(rec), once.Final(statusError(rec.status))
}

// reason describes a response for the record's note, with what the handler has put in [NoteHeader].
func (rec *recorder) reason() error {
	if own := rec.sent.Get(NoteHeader); own != "" {
		return notedError{statusError(rec.status), own}
	}
	return statusError(rec.status)
}

// notedError keeps the handler's note out of the log, where no erasure could reach it.
type notedError struct {
	status statusError
	note   string
}

func (e notedError) Error() string        { return e.status.Error() + ": " + e.note }
func (e notedError) LogValue() slog.Value { return slog.StringValue(e.status.Error()) }

// statusError describes a response by its status, for the record's note or stored error.
type statusError int

func (s statusError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("the response was %d %s", int(s), http.StatusText(int(s))))
}
