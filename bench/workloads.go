package bench

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/bench/internal/load"
)

// Workload names what a run does. In every workload, keys are 36 bytes long and as scattered as
// UUIDs, and results are 256 bytes that do not compress.
type Workload string

// The workloads.
const (
	Claim      Workload = "claim"       // claim a fresh key
	Cycle      Workload = "cycle"       // claim a fresh key, then commit it
	Mark       Workload = "mark"        // mark a fresh key
	MarkBatch  Workload = "mark-batch"  // mark a batch of fresh keys; the latency is a batch's
	LookupHit  Workload = "lookup-hit"  // look up a committed key
	LookupMiss Workload = "lookup-miss" // look up an absent key, among committed ones
	Storm      Workload = "storm"       // claim each key 16 times; the winner commits
	Mixed      Workload = "mixed"       // in ten tasks: 4 cycles, 3 hits, a miss, a mark and a replay
)

type definition struct {
	name     Workload
	unit     string
	preloads bool
	task     func(*run, context.Context, uint64) error
}

var definitions = []definition{
	{Claim, "claims", false, (*run).claim},
	{Cycle, "cycles", false, (*run).cycle},
	{Mark, "marks", false, (*run).mark},
	{MarkBatch, "marks", false, (*run).markBatch},
	{LookupHit, "lookups", true, (*run).hit},
	{LookupMiss, "lookups", true, (*run).miss},
	{Storm, "claims", false, (*run).contend},
	{Mixed, "tasks", true, (*run).mixed},
}

// Workloads returns every workload.
func Workloads() (names []Workload) {
	for _, d := range definitions {
		names = append(names, d.name)
	}
	return names
}

func (w Workload) definition() (definition, bool) {
	if i := slices.IndexFunc(definitions, func(d definition) bool { return d.name == w }); i >= 0 {
		return definitions[i], true
	}
	return definition{}, false
}

// task returns the workload's task. Ending ctx does not cancel the task's calls, because a claim
// that was abandoned could be granted after the run had released its records. The store's timeout
// still bounds each call.
func (r *run) task(ctx context.Context) load.Task {
	ctx = context.WithoutCancel(ctx)
	return func(_ context.Context, n uint64) error {
		err := r.definition.task(r, ctx, n)
		if err != nil {
			r.unanswered.note(err)
		}
		return err
	}
}

func (r *run) claim(ctx context.Context, n uint64) error {
	_, err := r.fresh.Claim(ctx, n)
	return err
}

func (r *run) cycle(ctx context.Context, n uint64) error { return r.fresh.Cycle(ctx, n) }

func (r *run) mark(ctx context.Context, n uint64) error { return r.fresh.Mark(ctx, n) }

func (r *run) markBatch(ctx context.Context, n uint64) error {
	size := uint64(r.Batch)
	return r.fresh.MarkBatch(ctx, n*size, (n+1)*size)
}

func (r *run) hit(ctx context.Context, _ uint64) error {
	return r.kept.Lookup(ctx, r.anyPreloaded(), api.StateCommitted)
}

func (r *run) miss(ctx context.Context, n uint64) error {
	return r.fresh.Lookup(ctx, n, api.StateAbsent)
}

func (r *run) mixed(ctx context.Context, n uint64) error {
	switch n % 10 {
	case 0, 3, 5, 8:
		return r.cycle(ctx, n)
	case 1, 4, 7:
		return r.hit(ctx, n)
	case 2:
		return r.miss(ctx, n)
	case 6:
		return r.mark(ctx, n)
	}
	return r.kept.Replay(ctx, r.anyPreloaded())
}

func (r *run) anyPreloaded() uint64 { return rand.Uint64N(uint64(r.Keys)) }
