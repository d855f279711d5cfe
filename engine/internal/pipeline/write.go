package pipeline

import (
	"context"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/state"
	"github.com/onceward/onceward/internal/proto/fault"
)

// write appends one entry that holds a group of calls, and returns the results of each call.
func (p *Pipeline) write(calls [][]api.Op) ([][]api.Result, error) {
	p.writesBegun.Add(1)
	defer p.writesEnded.Add(1)
	now, err := p.Log.Now()
	if err != nil {
		return nil, fault.With(err, api.AppliedNo)
	}
	entry := state.Entry{Version: p.Log.Version(), Stamp: now, Batches: calls, NoSpace: p.Log.NoSpace()}
	entry.Sweep = p.sweepFor(now, calls)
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
