package raftfsm

import (
	"time"

	"github.com/hashicorp/raft"
)

const (
	maintenanceInterval = 250 * time.Millisecond
	saveInterval        = time.Second // of what the node knows about the members
)

// maintain is the periodic background job of every member.
func (r *replica) maintain() {
	r.upgradeDir()
	r.membersChanged() // a snapshot or a peer's gossip can bring a change too
	r.members.StopIfSecondStore()
	r.node.network.SetSelf(r.node.members.Hello())
	r.members.Reconcile()
}

// membersChanged acts on a possible change of members. Raft may apply an entry before startReplica
// has finished, so this must use neither r.raft nor r.members.
func (r *replica) membersChanged() {
	if newest := r.snapshots.Newest(); newest != nil {
		r.node.members.NoteCommitted(newest.ConfigurationIndex, raft.DecodeConfiguration(newest.Configuration))
	}
	r.node.members.Refresh()
}
