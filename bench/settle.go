package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/bench/internal/checked"
	"github.com/onceward/onceward/internal/proto/listing"
)

// unanswered holds the keys of claims that failed, but that the store may still grant. A caller
// stops at its first error, so there is at most one key for each caller.
type unanswered struct {
	mu   sync.Mutex
	keys []string
}

func (u *unanswered) note(err error) {
	if claim, ok := errors.AsType[*checked.Unanswered](err); ok {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.keys = append(u.keys, claim.Key)
	}
}

// settle releases every open record in the namespace, because an open record never expires. It asks
// the store which records are open, so it works however the run ended. The argument expected is a
// guess at their number, and is used only to report progress.
func (r *run) settle(ctx context.Context, expected uint64) error {
	err := r.sealUnanswered(ctx)
	// Pending records come first. If a lease ends meanwhile, the second pass finds its record.
	for _, state := range []api.State{api.StatePending, api.StateInDoubt} {
		if err == nil {
			err = r.releaseAll(ctx, state, expected)
		}
	}
	if err != nil {
		return fmt.Errorf("open records may be left in namespace %s, and they never expire; list and release them: %w", r.namespace, err)
	}
	return nil
}

// sealUnanswered seals the keys of unanswered claims, so that a claim that is still on its way will
// be refused. If the claim has arrived, the seal is refused, and the record is released with the
// rest.
func (r *run) sealUnanswered(ctx context.Context) error {
	var seals []api.Op
	for _, key := range r.unanswered.keys {
		seals = append(seals, api.Seal{Namespace: r.namespace, Key: key, TTL: api.DefaultTTL})
	}
	return r.apply(ctx, seals)
}

func (r *run) releaseAll(ctx context.Context, state api.State, expected uint64) error {
	var released uint64
	_, err := listing.EachPage(ctx, r.store, api.List{Namespace: r.namespace, State: state}, func(page api.Page) error {
		var releases []api.Op
		for _, record := range page.Records {
			releases = append(releases, api.Release{Namespace: r.namespace, Key: record.Key, Token: record.Token})
		}
		r.Progress("settling", float64(released)/float64(max(expected, released+1)))
		released += uint64(len(releases))
		return r.apply(ctx, releases)
	})
	return err
}

// apply sends the operations in batches, and ignores refusals. A release is refused only if a late
// commit or withdrawal has settled the record already.
func (r *run) apply(ctx context.Context, ops []api.Op) error {
	for batch := range slices.Chunk(ops, api.MaxBatchOps) {
		results, err := r.store.Batch(ctx, batch...)
		if err != nil {
			return err
		}
		for _, result := range results {
			if result.Err != nil {
				return result.Err
			}
		}
	}
	return nil
}
