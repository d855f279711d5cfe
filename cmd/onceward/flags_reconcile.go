package main

import (
	"context"
	"fmt"
	"net/url"
	"time"

	"github.com/spf13/pflag"

	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/cmd/onceward/internal/reconciler"
)

// reconcileFlags give a guard a reconciler.
type reconcileFlags struct{ text string }

func (r *reconcileFlags) register(flags *pflag.FlagSet, settle *time.Duration) {
	flags.StringVar(&r.text, "reconcile-url", "", "settle keys in doubt by asking `URL`, on a retry and in the background; see reconcile")
	settleVar(flags, settle)
}

func settleVar(flags *pflag.FlagSet, into *time.Duration) {
	timeoutVar(flags, into, "settle", once.DefaultSettle, "believe a reconciler's not_run only once the work has been silent for this long")
}

// url returns nil if the flag was not given.
func (r *reconcileFlags) url(flags *pflag.FlagSet) (*url.URL, error) {
	if !flags.Changed("reconcile-url") {
		return nil, nil //nolint:nilnil // A reconciler is optional.
	}
	u, err := reconciler.ParseURL(r.text)
	if err != nil {
		return nil, fmt.Errorf("--reconcile-url: %w", err)
	}
	return u, nil
}

// inBackground runs worker, if there is one, until ctx ends or stop is called. Call stop before closing
// the store.
func inBackground(ctx context.Context, worker *once.Worker) (stop func()) {
	if worker == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		worker.Run(ctx)
	}()
	return func() { cancel(); <-done }
}
