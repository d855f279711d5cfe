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
	// After a tick the machine has all that was logged before, a pause included.
	if err := p.Tick(ctx); err != nil || !p.Machine.Position().Paused {
		return fault.OfRead(err)
	}
	_, err := scan(ctx, p, p.resuming, func(context.Context) ([][]api.Result, error) {
		return p.Log.Append(state.Entry{Version: p.Log.Version(), Resume: true})
	})
	if err != nil {
		return fault.With(err, api.AppliedUnknown)
	}
	p.Logger.Info("resumed: the store grants keys again")
	return nil
}

// Remembers implements [api.Admin.Remembers].
//
// Every answer has the time of some entry. An old copy lacks the later entries, and
// when it is started its time goes on from the present. So the time of each answer
// that it has forgotten is past its last entry, or within the downtime that follows.
func (p *Pipeline) Remembers(_ context.Context, seen time.Time) error {
	if _, err := p.Log.Now(); err != nil {
		return err
	}
	if t := clock.Of(seen); t <= p.Machine.Position().Clock && !p.Machine.WasDown(t) {
		return nil
	}
	if err := p.Log.Confirm(); err != nil { // a deposed leader, too, lacks the later entries
		return fault.OfRead(err)
	}
	return fault.Unavailable("this store has forgotten the answer that it gave at %s, so it is an old copy that was put back, "+
		"and would grant keys again; stop it, and put the latest copy back or else run: onceward recover", seen.UTC().Format(time.RFC3339))
}
