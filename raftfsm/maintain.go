package raftfsm

import (
	"time"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/raftfsm/internal/peer"
)

const (
	maintenanceInterval = 250 * time.Millisecond
	saveInterval        = time.Second // of what the node knows about the members
)

// maintain is the periodic background job of every member.
func (r *replica) maintain() {
	r.noteLeader()
	r.upgradeDir()
	r.membersChanged() // a snapshot or a peer's gossip can bring a change too
	r.members.StopIfSecondStore()
	r.node.network.SetSelf(r.node.members.Hello())
	r.members.Reconcile()
}

// noteLeader logs and counts a change of leader.
func (r *replica) noteLeader() {
	leader, term := r.members.Leader(), r.raft.CurrentTerm()
	switch {
	case leader == peer.Member{}:
	case leader == r.lastLeader && term == r.lastTerm:
		// Do this a round after the change, so that a leader that handed over has time to reply.
		r.forwarder.keepOnly(leader)
	default:
		r.node.opts.Logger.Info("the cluster has a leader", "leader", leader.Name, "term", term)
		if r.lastTerm != 0 && term != r.lastTerm {
			r.node.meters.LeaderChanged()
		}
		r.lastTerm = term
	}
	r.lastLeader = leader
}

// membersChanged acts on a possible change of members. Raft may apply an entry before startReplica
// has finished, so this must use neither r.raft nor r.members.
func (r *replica) membersChanged() {
	if newest := r.snapshots.Newest(); newest != nil {
		r.node.members.NoteCommitted(newest.ConfigurationIndex, raft.DecodeConfiguration(newest.Configuration))
	}
	r.node.members.Refresh()
}
