package raftfsm

import (
	"context"
	"slices"
	"time"

	"github.com/onceward/onceward/engine/driver"
	"github.com/onceward/onceward/internal/base/backoff"
)

const (
	scrubPoll = 20 * time.Millisecond

	// A scrub asks for a snapshot again this often, since Raft may have taken one too early for it.
	scrubRetry = time.Second
)

// scrub rids the snapshots and the log of all that came before the entry at index. The machine has
// just scrubbed its own files, so any new snapshot is clean. The leader appends entries until the log
// can be cut there; see [driver.PipelineConfig.Trailing].
func (r *replica) scrub(ctx context.Context, index uint64) error {
	for r.node.replica.Load() != r || r.raft.LastIndex() < index+minTrailing {
		if !backoff.Sleep(ctx, scrubPoll) {
			return ctx.Err()
		}
	}
	old, err := r.snapshots.Stored()
	r.truncator.cutAt.Store(index)
	for asked := (time.Time{}); err == nil; backoff.Sleep(ctx, scrubPoll) {
		var stored []string
		stored, err = r.snapshots.Stored()
		first, _ := r.stable.FirstIndex() // On an error it does not return.
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err == nil && first >= index && !slices.ContainsFunc(old, func(id string) bool { return slices.Contains(stored, id) }):
			r.truncator.cutAt.Store(0)
			return r.stable.Scrub(ctx)
		case time.Since(asked) >= scrubRetry:
			asked = time.Now()
			r.truncator.request()
		}
	}
	return err
}

// scrubbed asks each member which scrub it has finished.
func (r *replica) scrubbed(ctx context.Context) map[string]uint64 {
	indexes := map[string]uint64{}
	for reply := range r.members.Ask(ctx, r.members.All()) {
		index := reply.Report.GetScrubbed()
		if reply.Err != nil {
			index = driver.Silent
		}
		// While a member is being replaced, the old one has the same name, and is silent.
		if other, twice := indexes[reply.From.Name]; !twice || index < other {
			indexes[reply.From.Name] = index
		}
	}
	return indexes
}
