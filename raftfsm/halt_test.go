package raftfsm

import (
	"sync/atomic"
	"testing"

	"github.com/onceward/onceward/internal/testing/testkit"
)

// wantReopens closes a node that has failed, and opens it again in this process.
func (n *testNode) wantReopens() {
	n.t.Helper()
	n.stop()
	testkit.Eventually(n.t, "the directory is let go", func() bool {
		opened, err := open(n.dir, n.opts)
		if err == nil {
			must(n.t, opened.Close())
		}
		return err == nil
	})
}

// The log's failure ends Raft's main loop, with a request to verify the leader queued.
func TestALeaderWhoseLogFailsDuringAMoveLetsGoOfItsDirectory(t *testing.T) {
	var doomed atomic.Pointer[replica]
	c := startCluster(t, func(o *Options) {
		name := o.Name
		o.LogStore = Bolt
		o.beforeLogWrite = func() {
			if r := doomed.Load(); r != nil && r.self.Name == name && r.transport.HasHeldReplies() && doomed.CompareAndSwap(r, nil) {
				_ = r.stable.Close()
			}
		}
	})
	leader, moving := c.leader(), c.follower()
	doomed.Store(leader.replica())
	if _, err := leader.admin().MoveMember(t.Context(), moving.opts.Name, moving.address()); err == nil {
		t.Error("the move succeeded without a log")
	}
	leader.awaitFailure("the Raft log")
	leader.wantReopens()
}
