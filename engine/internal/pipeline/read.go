package pipeline

import (
	"context"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/proto/clock"
)

// maxClockLag is how far the time in a lookup's answer may be behind the present. A time that is
// not logged is given this far behind, which is more than the clock of the next leader or process errs.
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
// Records are read as of the logged clock, and not the present time: a record that was once seen
// expired or in doubt must stay so after a crash or under a new leader. So if a record's deadline
// has passed since, read first logs the time.
func (p *Pipeline) read(calls [][]api.Op) ([][]api.Result, error) {
	ended := p.writesEnded.Load()
	now, err := p.Log.Now()
	if err != nil {
		return nil, err
	}
	earliest, at := now.Add(-maxClockLag), p.Machine.Position()

	// With no write under way, every later one is stamped after now. An answer may then be dated later
	// than the logged clock, because it is still true. That is not done while an older release may
	// come to lead, nor after a restore, whose time only an entry can record.
	quiet := p.writesBegun.Load() == ended && at.Version >= rules.Version2 && !at.Paused
	if quiet || at.Clock >= earliest {
		if err := p.Log.Confirm(); err != nil {
			return nil, err
		}
		results, err := p.Machine.Read(calls)
		if err != nil || !deadlinePassed(results, now) {
			return datedFrom(earliest.UTC(), results), err
		}
	}
	// The entry that Tick commits also proves everything that Confirm would.
	if err := p.Tick(context.Background()); err != nil {
		return nil, err
	}
	return p.Machine.Read(calls)
}

// datedFrom moves the time of each answer up to earliest.
func datedFrom(earliest time.Time, results [][]api.Result) [][]api.Result {
	for _, batch := range results {
		for i := range batch {
			if r := &batch[i]; r.Outcome != "" && r.Now.Before(earliest) {
				r.Now = earliest
			}
		}
	}
	return results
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
