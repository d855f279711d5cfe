package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/bench/internal/checked"
)

// unanswered has the keys of claims that failed and may yet be granted. A
// caller stops at its first error, so there is at most one for each.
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

// settle leaves the namespace with no open record, since one never expires. It
// asks the store which are open, which covers every way that a run can end.
// expected is only for the progress.
func (r *run) settle(ctx context.Context, expected uint64) error {
	err := r.sealUnanswered(ctx)
	// In this order, so that a lease that ends meanwhile hides nothing.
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

// sealUnanswered turns away claims that are still on their way. One that has
// arrived refuses the seal, and is released with the rest.
func (r *run) sealUnanswered(ctx context.Context) error {
	var seals []api.Op
	for _, key := range r.unanswered.keys {
		seals = append(seals, api.Seal{Namespace: r.namespace, Key: key, TTL: api.DefaultTTL})
	}
	return r.apply(ctx, seals)
}

func (r *run) releaseAll(ctx context.Context, state api.State, expected uint64) error {
	list, released := api.List{Namespace: r.namespace, State: state, Limit: api.MaxListLimit}, uint64(0)
	for {
		page, err := r.store.List(ctx, list)
		if err != nil {
			return err
		}
		var releases []api.Op
		for _, record := range page.Records {
			releases = append(releases, api.Release{Namespace: r.namespace, Key: record.Key, Token: record.Token})
		}
		if err := r.apply(ctx, releases); err != nil || page.Next == "" {
			return err
		}
		list.Cursor, released = page.Next, released+uint64(len(releases))
		r.Progress("settling", float64(released)/float64(max(expected, released+1)))
	}
}

// apply ignores refusals: a record that is stale for a release has been settled
// by a late commit or withdrawal.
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
