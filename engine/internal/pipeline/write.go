package pipeline

import (
	"context"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/state"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/internal/proto/fault"
)

const (
	// A record is swept this long after it expires, so that one sweep finds many.
	sweepDelay = time.Second

	// An entry sweeps this many records, plus two for each of its operations,
	// so that sweeping outruns writing at any load.
	sweepStep = 256
)

// write appends one entry that holds a group of calls, and returns the results of each call.
func (p *Pipeline) write(calls [][]api.Op) ([][]api.Result, error) {
	now, err := p.Log.Now()
	if err != nil {
		return nil, fault.With(err, api.AppliedNo)
	}
	entry := state.Entry{Version: p.Log.Version(), Stamp: now, Batches: calls, NoSpace: p.Log.NoSpace()}
	if p.sweepDue(now) {
		entry.Sweep = sweepStep
		for _, ops := range calls {
			entry.Sweep += 2 * len(ops)
		}
	}
	results, err := p.Log.Append(entry)
	if err != nil {
		return nil, fault.From(err)
	}
	p.waiters.Notify(calls)
	p.logRiskyOutcomes(calls, results)
	return results, nil
}

// Tick logs the current time, in an entry that may have no operations. When it returns nil, the
// machine has applied every earlier entry.
func (p *Pipeline) Tick(ctx context.Context) error {
	_, err := p.writes.Do(ctx, nil)
	return err
}

func (p *Pipeline) sweepDue(now clock.Time) bool {
	return p.Machine.Position().NextExpiry <= now.Add(-sweepDelay)
}

// sweepWhenIdle appends empty entries while a sweep is due. Sweeps ride on entries, so without it a
// store with no callers would never delete anything.
func (p *Pipeline) sweepWhenIdle() {
	ticker := time.NewTicker(sweepDelay)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-p.ctx.Done():
			return
		}
		now, err := p.Log.Now()
		for err == nil && p.sweepDue(now) {
			err = p.Tick(p.ctx)
		}
	}
}
