package raftfsm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/raftfsm/internal/snapshot"
)

// vetter keeps a damaged snapshot from being sent. Nothing else reads a snapshot, and
// its damage would become that of each node that joined.
type vetter struct {
	life       context.Context
	streams    raft.StreamLayer
	fatal      *disk.Fatal
	logger     *slog.Logger
	checkpoint func(dir string) (uint64, error)

	damaged atomic.Pointer[snapshot.Snapshot] // since one last passed
}

// vet checks the snapshot behind data. That may take longer than a member keeps a silent
// connection, so call it before there is one.
//
// A damaged snapshot is taken again. If the next is damaged too the node stops, since the
// two share their tables with its state.
func (v *vetter) vet(to raft.ServerAddress, data io.Reader) error {
	own, ok := data.(*snapshot.Reader)
	if !ok {
		return fmt.Errorf("cannot check a %T", data)
	}
	// Raft goes on trying a member that is down, which is not worth reading it all for.
	conn, err := v.streams.Dial(to, rpcTimeout)
	if err != nil {
		return err
	}
	_ = conn.Close()

	switch err = own.Check(v.life); {
	case err == nil:
		v.damaged.Store(nil)
	case v.life.Err() != nil:
	case v.damaged.CompareAndSwap(nil, own.Snapshot):
		v.logger.Error("the snapshot is damaged or cannot be read, and will be taken again", "error", err.Error())
		// Raft would not take one before it has applied an entry, which may need this member.
		if failed := own.Retake(v.checkpoint); failed != nil {
			v.damaged.Store(nil)
			return errors.Join(err, failed)
		}
	case v.damaged.Load() != own.Snapshot:
		return v.fatal.Set(err)
	}
	return err
}
