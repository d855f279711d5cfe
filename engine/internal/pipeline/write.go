package pipeline

import (
	"cmp"
	"context"
	"os"
	"os/user"
	"strconv"
	"sync"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/engine/internal/state"
	"github.com/onceward/onceward/internal/base/names"
	"github.com/onceward/onceward/internal/base/relay"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/wire"
)

// localUser is the actor of a call that no server has named another for.
var localUser = sync.OnceValue(func() string {
	if u, err := user.Current(); err == nil && u.Username != "" {
		return names.Clean(u.Username, api.MaxActorBytes)
	}
	return "uid " + strconv.Itoa(os.Getuid()) // A container often has no name for its user.
})

func (*Pipeline) actorOf(ctx context.Context) string {
	return cmp.Or(relay.ActorOf(ctx).Name, localUser())
}

// log appends the operations of a call to the log, and returns their results.
func (p *Pipeline) log(ctx context.Context, ops []api.Op) ([]api.Result, error) {
	results, err := p.writes.Do(ctx, ops)
	if err != nil {
		p.noteRefusal(ops[0], fault.From(err))
		return nil, err
	}
	return results, p.finishRedactions(ctx, ops, results)
}

// finishRedactions logs again the redactions that have more copies than one entry takes.
func (p *Pipeline) finishRedactions(ctx context.Context, ops []api.Op, results []api.Result) error {
	var unfinished []api.Op
	var places []int
	for i := range results {
		if results[i].Err == state.ErrMoreCopies {
			unfinished, places = append(unfinished, ops[i]), append(places, i)
		}
	}
	if unfinished == nil {
		return nil
	}
	later, err := p.log(ctx, unfinished)
	if err != nil {
		return fault.With(err, api.AppliedUnknown)
	}
	for i, place := range places {
		results[place] = later[i]
	}
	return nil
}

// write appends one entry that holds a group of calls, and returns the results of each call.
func (p *Pipeline) write(calls [][]api.Op) ([][]api.Result, error) {
	results, err := p.append(state.Entry{Batches: calls, Actor: localUser()})
	if err != nil {
		return nil, err
	}
	p.waiters.Notify(calls)
	p.logOutcomes(calls, results)
	return results, nil
}

// append fills in what the leader decides about an entry, and logs it.
func (p *Pipeline) append(entry state.Entry) ([][]api.Result, error) {
	p.writesBegun.Add(1)
	defer p.writesEnded.Add(1)
	now, err := p.Log.Now()
	if err != nil {
		return nil, fault.With(err, api.AppliedNo)
	}
	entry.Version, entry.Stamp, entry.Sweep = p.Log.Version(), now, p.sweepFor(now, entry.Batches)
	entry.NoSpace, entry.Spared = p.Log.NoSpace()
	if entry.Version < rules.Version2 {
		entry.Actor, entry.Spared = "", 0
	}
	results, err := p.Log.Append(entry)
	if err != nil {
		return nil, fault.From(err)
	}
	return results, nil
}

// Tick logs the current time, in an entry that may have no operations. When it returns nil, the
// machine has applied every earlier entry.
func (p *Pipeline) Tick(ctx context.Context) error {
	_, err := p.writes.Do(ctx, nil)
	return err
}

// do logs tasks in an entry of their own.
func (p *Pipeline) do(ctx context.Context, tasks ...*wire.Task) error {
	if _, err := p.Log.Now(); err != nil {
		return fault.With(err, api.AppliedNo)
	}
	_, err := runInSlot(ctx, p, p.tasking, func(context.Context) ([][]api.Result, error) {
		return p.append(state.Entry{Tasks: tasks, Actor: p.actorOf(ctx)})
	})
	if err != nil {
		return fault.With(err, api.AppliedUnknown)
	}
	return nil
}
