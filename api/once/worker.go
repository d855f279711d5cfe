package once

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/internal/base/names"
	"github.com/onceward/onceward/internal/base/tracing"
	"github.com/onceward/onceward/internal/guard/verdict"
)

// Defaults and limits of [WorkerOptions].
const (
	DefaultFindTimeout       = 30 * time.Second
	DefaultWorkerConcurrency = 4
	maxWorkerConcurrency     = 256
)

// WorkerOptions are the settings of a [Worker]. Namespace is required.
type WorkerOptions struct {
	// Namespace is the one whose keys are reconciled. It has no default, because a function that is
	// asked about work which it does not know would find no trace, and so let that work run again.
	Namespace string

	// Settle is the settling delay, as in [Op].
	Settle time.Duration

	// Timeout ends the context of each call of the function. The default is [DefaultFindTimeout].
	Timeout time.Duration

	// Concurrency is how many keys are reconciled at once, up to 256. The default is
	// [DefaultWorkerConcurrency].
	Concurrency int

	// Report, if set, is told of each key that the worker has asked about, and may be called
	// concurrently. The code of err is empty if the key was committed as done, and otherwise
	// [Failed], [NotRun], or [InDoubt] if this worker could not settle it.
	Report func(doubted api.Record, err error)

	// Logger is told the same, and of failures of the store. The default is [slog.Default].
	Logger *slog.Logger
}

// Worker reconciles the keys in doubt of one namespace, without waiting for their callers to retry.
// Any number of workers may share a namespace: each may ask about a key, but only one settles it.
type Worker struct {
	store *api.Store
	opts  WorkerOptions

	// settle returns nil if another caller has taken or settled the key in the meantime.
	settle func(context.Context, api.Answer) *Error
}

// NewWorker returns a worker that asks find what happened. The function is the one that [Reconcile]
// takes, and its results mean the same, except that a key whose work did not run is only released.
// The work runs when its caller next retries.
//
// The worker first asks without taking the key over. So a key that find cannot settle stays just as
// it was, and a holder that was merely slow can still commit. Before it releases a key, the worker
// takes it over and asks once more, under the new fencing token.
func NewWorker[T any](store *api.Store, opts WorkerOptions, find func(context.Context, api.Record) (T, error)) (*Worker, error) {
	if err := opts.check(); err != nil {
		return nil, &Error{Code: Invalid, Err: err}
	} else if store == nil || find == nil {
		return nil, &Error{Code: Invalid, Err: errors.New("the store and the function must not be nil")}
	}
	opts.Settle, opts.Timeout = cmp.Or(opts.Settle, DefaultSettle), cmp.Or(opts.Timeout, DefaultFindTimeout)
	opts.Concurrency, opts.Logger = cmp.Or(opts.Concurrency, DefaultWorkerConcurrency), cmp.Or(opts.Logger, slog.Default())
	settle := func(ctx context.Context, seen api.Answer) *Error {
		r := seen.Record
		c := &call[T]{store: store, reconcile: find, op: Op{
			Namespace: r.Namespace, Step: r.Step, Fingerprint: r.Fingerprint,
			Lease: api.DefaultLease, Timeout: opts.Timeout, Settle: opts.Settle,
		}}
		return c.settle(ctx, seen)
	}
	return &Worker{store, opts, settle}, nil
}

func (o WorkerOptions) check() error {
	switch {
	case o.Namespace == "":
		return errors.New("namespace: required")
	case o.Concurrency < 0 || o.Concurrency > maxWorkerConcurrency:
		return errors.New("concurrency: must be from 1 to 256")
	}
	return cmp.Or(names.Check(o.Namespace, api.MaxNamespaceBytes), duration.Check("settle", o.Settle, api.MaxTTL), duration.Check("timeout", o.Timeout, api.MaxTTL))
}

// Key reconciles one key now, if it is in doubt. It reports false if the key may still be so.
func (w *Worker) Key(ctx context.Context, key string) bool {
	ctx, span := startSpan(ctx, "worker", w.opts.Namespace)
	defer span.End()
	seen, err := w.store.Lookup(ctx, api.Lookup{Namespace: w.opts.Namespace, Key: key})
	if err != nil {
		w.report(ctx, &Error{Code: InDoubt, Record: api.Record{Namespace: w.opts.Namespace, Key: key}, Err: err})
		return false
	}
	if seen.Record.State != api.StateInDoubt {
		return !beingReconciled(seen.Record)
	}
	span.Link(seen.Record.Traceparent)
	outcome := w.settle(ctx, seen)
	if outcome == nil {
		now, err := w.store.Lookup(ctx, api.Lookup{Namespace: w.opts.Namespace, Key: key})
		return err == nil && now.Record.InDoubtSince.IsZero()
	}
	span.Set(tracing.Outcome, workerOutcomes[outcome.Code])
	outcome.Record = seen.Record
	w.report(ctx, outcome)
	return outcome.Code != InDoubt
}

// report passes on an outcome, whose code is empty for a key that is done. The log names the key only by
// its downstream key, since a guard's key starts with the hash of what may be a secret.
func (w *Worker) report(ctx context.Context, outcome *Error) {
	r := outcome.Record
	log := w.opts.Logger.With("namespace", r.Namespace, "downstream_key", Grant{Namespace: r.Namespace, Key: r.Key}.DownstreamKey(), "token", r.Token)
	switch {
	case outcome.Code != InDoubt:
		log.Info("onceward: reconciled", "outcome", cmp.Or(outcome.Code, "done"))
	case ctx.Err() != nil:
		return
	default:
		log.Warn("onceward: still in doubt", "error", outcome.Err)
	}
	switch {
	case w.opts.Report == nil:
	case outcome.Code == "":
		w.opts.Report(r, nil)
	default:
		w.opts.Report(r, outcome)
	}
}

// settle reconciles the record in seen for a [Worker], whose call has no function to run.
func (c *call[T]) settle(ctx context.Context, seen api.Answer) *Error {
	r := seen.Record
	asking, cancel := context.WithTimeout((&holder{op: &c.op, record: r}).workContext(ctx), c.op.Timeout)
	defer cancel()
	var found fnResult[T]
	found.value, found.err = inSpan(asking, "reconcile", r.Namespace, func(ctx context.Context) (T, error) { return c.reconcile(ctx, r) })
	found.verdict = verdict.Of(found.err)
	if err := found.undecided(c.delayLeft(seen)); err != nil {
		return &Error{Code: InDoubt, Err: err}
	}
	if found.definite() {
		c.reconcile = func(context.Context, api.Record) (T, error) { return found.value, found.err }
	}
	taken, sent, err := c.takeOver(ctx, r)
	if err != nil {
		return &Error{Code: InDoubt, Err: err}
	} else if taken.Outcome != api.Claimed {
		return nil
	}
	res := c.runReconciler(ctx, taken, sent, r)
	if res.owner == "" && res.code != NotRun { // Whatever was found, it has not been recorded.
		res.code = InDoubt
	}
	return &Error{Code: res.code, Err: res.cause}
}
