package raftfsm

import (
	"sync"

	"github.com/hashicorp/raft"
)

// laggards knows which entry each follower that is in touch needs next.
//
// Raft truncates its log without regard to them. A follower that took longer to
// receive a snapshot than the leader to outgrow it would then be sent another,
// and under steady writes would never catch up.
type laggards struct{ next sync.Map }

// needs notes that a follower has all before index, or is being sent it.
func (l *laggards) needs(id raft.ServerID, index uint64) { l.next.Store(id, index) }

// lost notes that a follower is out of touch. Nothing is kept for it.
func (l *laggards) lost(id raft.ServerID) { l.next.Delete(id) }

// wouldStrand reports whether a follower needs more than the last entries.
func (l *laggards) wouldStrand(r *raft.Raft, last uint64) bool {
	if r.State() != raft.Leader {
		return false
	}
	for _, server := range r.GetConfiguration().Configuration().Servers {
		if next, ok := l.next.Load(server.ID); ok && next.(uint64)+last <= r.LastIndex() {
			return true
		}
	}
	return false
}
