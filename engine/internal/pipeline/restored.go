package pipeline

import (
	"context"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/state"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/internal/proto/fault"
)

// Resume implements [api.Admin.Resume].
func (p *Pipeline) Resume(ctx context.Context) error {
	// After a tick the machine has applied every earlier entry, so Paused is up to date.
	if err := p.Tick(ctx); err != nil || !p.Machine.Position().Paused {
		return fault.OfRead(err)
	}
	_, err := runInSlot(ctx, p, p.tasking, func(context.Context) ([][]api.Result, error) {
		return p.Log.Append(state.Entry{Version: p.Log.Version(), Resume: true})
	})
	if err != nil {
		return fault.With(err, api.AppliedUnknown)
	}
	p.Logger.Info("resumed: the store grants keys again")
	return nil
}

// Remembers fails if this store is an old copy that lacks the write which a client has seen, made at
// the time seen; see [api.Admin.Remembers].
//
// Every record carries the time of its last entry. An old copy lacks the later entries, and when it
// starts, its clock jumps to the present. So the time of any write that it has forgotten is either
// after its last entry, or inside the downtime that its next entry recorded.
func (p *Pipeline) Remembers(_ context.Context, seen time.Time) error {
	if _, err := p.Log.Now(); err != nil {
		return err
	}
	if t := clock.Of(seen); t <= p.Machine.Position().Clock && !p.Machine.WasDown(t) {
		return nil
	}
	// A deposed leader also lacks the later entries, but is not an old copy.
	if err := p.Log.Confirm(); err != nil {
		return fault.OfRead(err)
	}
	return fault.Unavailable("this store has forgotten the write that it made at %s, so it is an old copy that was put back, "+
		"and would grant keys again; stop it, and put the latest copy back or else run: onceward recover", seen.UTC().Format(time.RFC3339))
}
