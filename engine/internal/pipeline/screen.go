package pipeline

import (
	"context"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/state"
	"github.com/onceward/onceward/internal/proto/fault"
)

// logScreened is like log, but leaves out the operations that a limit is sure to refuse.
func (p *Pipeline) logScreened(ctx context.Context, ops []api.Op) ([]api.Result, error) {
	refusals, err := p.screen(ctx, ops)
	if err != nil {
		return nil, fault.OfRead(err)
	}
	var passed []api.Op
	for i, op := range ops {
		if refusals[i] == nil {
			passed = append(passed, op)
		}
	}
	var logged []api.Result
	if len(passed) > 0 {
		if logged, err = p.log(ctx, passed); err != nil {
			return nil, err
		}
	}
	results := make([]api.Result, len(ops))
	for i, refusal := range refusals {
		if refusal == nil {
			results[i], logged = logged[0], logged[1:]
		} else {
			results[i].Err = refusal
			p.noteRefusal(ops[i], refusal)
		}
	}
	return results, nil
}

func (p *Pipeline) screen(ctx context.Context, ops []api.Op) (_ []*api.Error, err error) {
	// An empty lookup proves that the state is current. A stale one could refuse what is really a replay.
	if _, err := p.reads.Do(ctx, nil); err != nil {
		return nil, err
	}
	var entry state.Entry
	if entry.Stamp, err = p.Log.Now(); err != nil {
		return nil, err
	}
	entry.NoSpace, entry.Spared = p.Log.NoSpace()
	return runInSlot(ctx, p, p.screening, func(context.Context) ([]*api.Error, error) { return p.Machine.Screen(ops, &entry) })
}
