package transport

import (
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/raftfsm/internal/snapshot"
)

// InstallSnapshot implements [raft.Transport].
func (t *Transport) InstallSnapshot(
	id raft.ServerID, to raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader,
) error {
	t.nextIndex.Store(id, req.LastLogIndex+1)
	err := t.replies.pass(id, func() error {
		if err := t.verify(to, data); err != nil {
			return err
		}
		return t.NetworkTransport.InstallSnapshot(id, to, req, resp, data)
	})
	if err != nil || !resp.Success {
		t.nextIndex.Delete(id)
	}
	return err
}

// verify keeps a damaged snapshot from being sent. Raft sends a snapshot as it finds it
// (hashicorp/raft v1.7.3, replication.go:315), and a running node otherwise never reads its own, so
// the damage would spread to each node that joined. The check may take longer than the receiver
// keeps a silent connection open, so it must come before Raft connects.
//
// A damaged snapshot is taken again. If the new one is damaged too, the node stops, because both
// share their tables with the node's own state.
func (t *Transport) verify(to raft.ServerAddress, data io.Reader) error {
	own, ok := data.(*snapshot.Reader)
	if !ok {
		return fmt.Errorf("cannot check a %T", data)
	}
	// Raft keeps trying a member that is down. Make sure that the member is up before reading the
	// whole snapshot.
	conn, err := t.cfg.Streams.Dial(to, Timeout)
	if err != nil {
		return err
	}
	_ = conn.Close()

	err = own.Check(t.life)
	switch {
	case err == nil:
		t.damaged.Store(nil)
	case t.life.Err() != nil: // the check was cut short, and proves nothing
	case t.damaged.CompareAndSwap(nil, own.Snapshot):
		t.cfg.Logger.Error("the snapshot is damaged or cannot be read, and will be taken again", "error", err.Error())
		// Raft takes no snapshot until it has applied an entry (hashicorp/raft v1.7.3, fsm.go:219),
		// and committing one may need the member that is waiting for this snapshot.
		if failed := own.Retake(t.cfg.Checkpoint); failed != nil {
			t.damaged.Store(nil)
			return errors.Join(err, failed)
		}
	case t.damaged.Load() != own.Snapshot:
		return t.cfg.Fatal.Set(err)
	}
	return err
}

// WouldStrand reports whether this node leads a reachable follower that still needs an entry
// from before the last trailing entries of the log. A follower that is being sent a snapshot
// needs every entry after that snapshot.
//
// Raft truncates its log without regard to its followers (hashicorp/raft v1.7.3,
// snapshot.go:234). If the log were truncated while a follower received a snapshot, the follower
// would need another, and under steady writes it would never catch up.
func (t *Transport) WouldStrand(trailing uint64) bool {
	r := t.raft.Load()
	if r.State() != raft.Leader {
		return false
	}
	for _, server := range r.GetConfiguration().Configuration().Servers {
		if next, ok := t.nextIndex.Load(server.ID); ok && next.(uint64)+trailing <= r.LastIndex() {
			return true
		}
	}
	return false
}
