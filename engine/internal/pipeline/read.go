package pipeline

import (
	"context"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/clock"
)

// maxClockLag is how far the time in a lookup's answer may be behind the present.
const maxClockLag = 250 * time.Millisecond

// lookUp answers a call that has no effect.
func (p *Pipeline) lookUp(ctx context.Context, ops []api.Op) (results []api.Result, err error) {
	// A call gets no results if the answers before it in its group were too large. It then
	// joins the next group.
	for results == nil && err == nil {
		results, err = p.reads.Do(ctx, ops)
	}
	return results, err
}

// read answers a group of lookups, without a log entry if it can.
//
// Answers are given as of the logged clock, and not the present time: a record that was once seen
// expired or in doubt must stay so after a crash or under a new leader. If the logged clock is far
// behind, or a record's deadline has passed since, read first logs the time.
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
	// The entry that Tick commits also proves everything that Confirm would.
	if err := p.Tick(context.Background()); err != nil {
		return nil, err
	}
	return p.Machine.Read(calls)
}

// replay answers a call by a read, if every operation in it is a retry of a committed key.
// Otherwise it returns no results and has no effect, and the call must go to the log.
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
