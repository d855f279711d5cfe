package mcpguard

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/guard"
	"github.com/onceward/onceward/internal/guard/envelope"
	"github.com/onceward/onceward/internal/guard/verdict"
)

func (g *Guard) newWorker() (*once.Worker, error) {
	opts := once.WorkerOptions{Namespace: g.Namespace, Settle: g.Settle, Logger: g.Logger}
	return once.NewWorker(g.store, opts, func(ctx context.Context, r api.Record) (envelope.Given, error) {
		if err := CheckNotWaiting(ctx, g.store, r); err != nil {
			return nil, err
		}
		_, unanswered := g.unanswered.Load(r.Token)
		result, err := g.Reconcile(ctx, r)
		if unanswered && verdict.Of(err) != verdict.InDoubt && err != nil {
			return nil, errors.New("the server has not answered the call, and may yet act")
		}
		return result, err
	})
}

// Unanswered notes that a server has the call with this token, until answered is called. A server is not told
// of a timeout, so however long that takes, no reconciler may free the call's key or its step.
func (g *Guard) Unanswered(token api.Token) (answered func()) {
	g.unanswered.Store(token, nil)
	return func() { g.unanswered.Delete(token) }
}

// CheckNotWaiting returns an error if r is the record of a call that waits for input. Such a call is in
// doubt only until its client continues it, so a worker leaves it alone while its question is kept.
func CheckNotWaiting(ctx context.Context, store *api.Store, r api.Record) error {
	x := &exchange{Guard: &Guard{Config: Config{Namespace: r.Namespace}, store: store}, prefix: scopeOf(r)}
	question, err := x.questionOf(ctx, r)
	if question != nil {
		return errors.New("the call is waiting for input from its client")
	}
	return err
}

// scopeOf returns the prefix of the scope that a call's record belongs to.
func scopeOf(r api.Record) string { return guard.PrefixOf(cmp.Or(r.Step, r.Key)) }

// Worker returns the worker that reconciles the guard's keys, or nil if it has no reconciler.
func (g *Guard) Worker() *once.Worker { return g.worker }

// reconciled reports whether the call was held up by a key in doubt, which is now settled. That key may be
// its own, that of an identical call, or that of its step.
func (x *exchange) reconciled(ctx context.Context, err error) bool {
	e, ok := errors.AsType[*once.Error](err)
	if !ok || x.worker == nil || x.ran || x.continues || e.Code != once.InDoubt && e.Code != once.StepHeld {
		return false
	}
	return e.Record.State == api.StateInDoubt && x.worker.Key(ctx, e.Record.Key)
}

func (g *Guard) inDoubtAdvice(key string) string {
	const advice = "It is not known whether this action took effect. Do not try it again under another key, or by other means. "
	if g.worker != nil {
		return advice + fmt.Sprintf("The server is finding out. %s and the key %q, to get the outcome. If it stays unknown, tell the user.", retryLater, key)
	}
	return advice + fmt.Sprintf("Check the outcome with a read-only tool if you can, and tell the user that the key %q is in doubt and needs an operator.", key)
}
