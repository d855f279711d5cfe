package raftfsm

import (
	"context"
	"log/slog"
	"sync/atomic"

	"github.com/onceward/onceward/internal/fault"
	"github.com/onceward/onceward/raftfsm/internal/snapshot"
)

// vetter keeps a damaged snapshot from being sent. Nothing else reads a snapshot, and
// its damage would become that of each node that joined.
type vetter struct {
	latch  *fault.Latch
	logger *slog.Logger
	retake func()

	damaged atomic.Pointer[snapshot.Snapshot] // the first that was
}

// vet has the first damaged snapshot taken again. A second stops the node, since the
// two share their tables with its state.
func (v *vetter) vet(ctx context.Context, snap *snapshot.Snapshot) error {
	err := snap.Check(ctx)
	switch {
	case err == nil || ctx.Err() != nil:
	case v.damaged.CompareAndSwap(nil, snap):
		v.logger.Error("the snapshot is damaged, and will be taken again", "error", err)
		v.retake()
	case v.damaged.Load() != snap:
		return v.latch.Trip(err)
	}
	return err
}
