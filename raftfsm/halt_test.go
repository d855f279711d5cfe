package raftfsm

import (
	"testing"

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
		mend := leader.failDisk(leader.isLogWrite)
		if _, err := leader.admin().MoveMember(t.Context(), moving.opts.Name, moving.address()); err == nil {
			t.Error("the move succeeded without a log")
		}
		leader.awaitFailure("the Raft log")
		mend()
		leader.wantReopens()
	})
}
