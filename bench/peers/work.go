package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/onceward/onceward/bench/internal/load"
	"github.com/onceward/onceward/bench/peers/internal/report"
	"github.com/onceward/onceward/bench/peers/internal/system"
)

// allWork lists the work in the order in which it is done. The heavy writing comes last. Otherwise
// a system that wrote faster would have more data to search and compact during the rest.
var allWork = []report.Work{
	report.LoneClaims, report.PacedClaims, report.LoneCycles, report.LoneLookups, report.ManyLookups, report.ManyCycles, report.ApartCycles,
}

// workload makes the tasks for one running system. A task fails if it gets a wrong answer.
type workload struct {
	store     *system.Instance
	count     uint64     // the number of keys to preload
	preloaded *load.Keys // nil until a lookup needs them
}

func (w *workload) task(ctx context.Context, work report.Work) (load.Task, error) {
	switch work.Operation {
	case report.Claim:
		return w.claims(load.NewKeys()), nil
	case report.Cycle:
		clients, err := w.clients(work)
		return cycles(clients, load.NewKeys()), err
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

// clients returns the client of each caller.
func (w *workload) clients(work report.Work) (_ []system.Store, err error) {
	clients := slices.Repeat([]system.Store{w.store.Store}, work.Callers)
	for i := 0; work.Apart && i < len(clients) && err == nil; i++ {
		clients[i], err = w.store.NewClient()
	}
	return clients, err
}

func cycles(clients []system.Store, keys load.Keys) load.Task {
	return func(ctx context.Context, n uint64) error {
		store, key := clients[load.Caller(ctx)], keys.Key(n)
		token, err := store.Claim(ctx, key)
		if err != nil {
			return fmt.Errorf("claim %s: %w", key, err)
		}
		if err := store.Commit(ctx, key, token, result(keys, n)); err != nil {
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
