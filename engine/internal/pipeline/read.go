package pipeline

import (
	"context"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/clock"
)

const maxClockLag = 250 * time.Millisecond // of a lookup's now

// lookUp answers a call that has no effect.
func (p *Pipeline) lookUp(ctx context.Context, ops []api.Op) (results []api.Result, err error) {
	for results == nil && err == nil { // its group's answers were too large to include it
		results, err = p.reads.Do(ctx, ops)
	}
	return results, err
}

// read answers a group of lookups without the log, if it can.
//
// Answers hold at the logged clock, never at the wall's: a record that was seen
// to be expired or in doubt must stay so after a crash or under a new leader.
// When the logged clock is behind by enough to matter, it is moved first.
func (p *Pipeline) read(calls [][]api.Op) ([][]api.Result, error) {
	now, err := p.Log.Now()
	if err != nil {
		return nil, err
	}
	if p.Machine.Position().Clock >= now.Add(-maxClockLag) {
		if err := p.Log.Confirm(); err != nil {
			return nil, err
		}
		results, err := p.Machine.Read(calls)
		if err != nil || !deadlinePassed(results, now) {
			return results, err
		}
	}
	// An entry that commits proves all that Confirm does.
	if err := p.Tick(context.Background()); err != nil {
		return nil, err
	}
	return p.Machine.Read(calls)
}

// replay answers a call as a lookup is answered, if all of it is retries of
// committed keys. Otherwise it returns no results, and has had no effect.
func (p *Pipeline) replay(ctx context.Context, ops []api.Op) ([]api.Result, error) {
	if !p.Machine.MayReplay(ops) {
		return nil, nil
	}
	results, err := p.lookUp(ctx, ops)
	for i := range results {
		if results[i].Outcome != api.Replay {
			return nil, nil
		}
	}
	return results, err
}

// deadlinePassed reports whether any of the records would look different at now.
func deadlinePassed(results [][]api.Result, now clock.Time) bool {
	for _, batch := range results {
		for i := range batch {
			r := &batch[i].Record
			deadline := r.ExpiresAt
			if r.State == api.StatePending {
				deadline = r.LeaseUntil
			}
			if !deadline.IsZero() && clock.Of(deadline) <= now {
				return true
			}
		}
	}
	return false
}
