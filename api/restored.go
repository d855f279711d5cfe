package api

import (
	"context"
	"time"

	"github.com/onceward/onceward/internal/base/timeout"
)

// resumer is a [Backend] that can be paused.
type resumer interface {
	Resume(ctx context.Context) error
}

// Resume lets a restored or recovered store grant keys again.
//
// Such a store does not know what ran after its records were copied, so until this
// call it refuses each claim that would let an effect run, with [Paused]. First mark
// the keys that have run since. On a store that is not paused, Resume does nothing.
func (a *Admin) Resume(ctx context.Context) error {
	backend, ok := a.store.backend.(resumer)
	if !ok {
		return refuse(Invalid, "this store's backend cannot be paused")
	}
	ctx, cancel := context.WithTimeout(ctx, a.store.timeout)
	defer cancel()
	return backend.Resume(ctx)
}

// rememberer is a [Backend] that can tell whether it has been replaced by an old copy of itself.
type rememberer interface {
	Remembers(ctx context.Context, seen time.Time) error
}

// Remembers checks that the store is not an old copy of itself, which would have forgotten keys.
// Pass the [Record.UpdatedAt] of a record that you have seen. If the store cannot have made a write
// at that time, the call fails with [Unavailable].
//
// A client makes this check with every call, for the latest write. With a backend that keeps no
// such history, the check always passes.
func (a *Admin) Remembers(ctx context.Context, seen time.Time) error {
	backend, ok := a.store.backend.(rememberer)
	if !ok {
		return nil
	}
	limited := timeout.After(ctx, a.store.timeout)
	defer limited.Release()
	return backend.Remembers(limited, seen)
}
