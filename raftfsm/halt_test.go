package raftfsm

import (
	"context"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/onceward/onceward/internal/base/membership"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// wantReopens closes a node that has failed, and opens it again in this process.
func (n *testNode) wantReopens() {
	n.t.Helper()
	n.stop()
	testkit.Eventually(n.t, "the directory is let go", func() bool {
		opened, err := Open(n.dir, n.newProcess())
		if err == nil {
			must(n.t, opened.Close())
		}
		return err == nil
	})
}

// The log's failure ends Raft's main loop, with a request to verify the leader queued.
func TestALeaderWhoseLogFailsDuringAMoveLetsGoOfItsDirectory(t *testing.T) {
	simulateFailure(t, func(t *testing.T) {
		c := startCluster(t, func(o *Options) { o.LogStore = Bolt })
		leader, moving := c.leader(), c.follower()
		mend := leader.computer.AddFault(func(_ context.Context, op errorfs.Op) error {
			if !leader.isLogWrite(op) {
				return nil
			}
			time.Sleep(time.Millisecond) // the fake clock moves only once that request is queued
			return errorfs.ErrInjected
		})
		// The admin's call would first commit an entry, and so fail before the move.
		move := membership.Change{Action: membership.Move, Name: moving.opts.Name, PeerAddress: moving.address()}
		if _, err := leader.replica().members.Change(t.Context(), move); err == nil {
			t.Error("the move succeeded without a log")
		}
		leader.awaitFailure("the Raft log")
		mend()
		leader.wantReopens()
	})
}
