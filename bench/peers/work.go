package main

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/onceward/onceward/bench/internal/load"
	"github.com/onceward/onceward/bench/peers/internal/report"
	"github.com/onceward/onceward/bench/peers/internal/system"
)

// allWork lists the work in the order in which it is done. The heavy writing comes last. Otherwise
// a system that wrote faster would have more data to search and compact during the rest.
var allWork = []report.Work{
	{Operation: report.Claim, Callers: 1},
	{Operation: report.Cycle, Callers: 1},
	{Operation: report.Lookup, Callers: 1},
	{Operation: report.Lookup, Callers: report.ManyCallers},
	{Operation: report.Cycle, Callers: report.ManyCallers},
}

// workload makes the tasks for one running system. A task fails if it gets a wrong answer.
type workload struct {
	store     system.Store
	count     uint64     // the number of keys to preload
	preloaded *load.Keys // nil until a lookup needs them
}

func (w *workload) task(ctx context.Context, op report.Operation) (load.Task, error) {
	switch op {
	case report.Claim:
		return w.claims(load.NewKeys()), nil
	case report.Cycle:
		return w.cycles(load.NewKeys()), nil
	default:
		if err := w.preload(ctx); err != nil {
			return nil, fmt.Errorf("preload: %w", err)
		}
		return w.lookups(*w.preloaded), nil
	}
}

func (w *workload) claims(keys load.Keys) load.Task {
	return func(ctx context.Context, n uint64) error {
		_, err := w.store.Claim(ctx, keys.Key(n))
		return err
	}
}

func (w *workload) cycles(keys load.Keys) load.Task {
	return func(ctx context.Context, n uint64) error {
		key := keys.Key(n)
		token, err := w.store.Claim(ctx, key)
		if err != nil {
			return fmt.Errorf("claim %s: %w", key, err)
		}
		if err := w.store.Commit(ctx, key, token, result(keys, n)); err != nil {
			return fmt.Errorf("commit %s: %w", key, err)
		}
		return nil
	}
}

func (w *workload) lookups(keys load.Keys) load.Task {
	return func(ctx context.Context, _ uint64) error {
		n := rand.Uint64N(w.count)
		return system.Expect(ctx, w.store, keys.Key(n), result(keys, n))
	}
}

func (w *workload) preload(ctx context.Context) error {
	if w.preloaded != nil {
		return nil
	}
	keys := load.NewKeys()
	w.preloaded = &keys
	return load.Each(ctx, report.ManyCallers, w.count, func(ctx context.Context, n uint64) error {
		return w.store.Mark(ctx, keys.Key(n), result(keys, n))
	})
}

// result returns the n-th result, turned into a JSON string of the same length. Every system can
// then be given the same bytes, including onceward's JSON API.
func result(keys load.Keys, n uint64) []byte {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	value := keys.Result(n)
	for i, b := range value {
		value[i] = alphabet[b%byte(len(alphabet))]
	}
	value[0], value[len(value)-1] = '"', '"'
	return value
}
