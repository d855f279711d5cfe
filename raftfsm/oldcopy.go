package raftfsm

import (
	"cmp"
	"fmt"

	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// A directory that is put back from a disk snapshot has forgotten votes and entries. With a
// follower that lags, it is a majority that can elect a leader without committed writes.
//
// Nothing in the directory can show this, so its peers must. A node's stored term, and the
// end of its log or snapshot, never fall below a term and an applied index that it has once
// reported. The leader notes each member's reports, and sends them all with its probes.
// Every node saves them, and says them in each handshake. A node that hears that an earlier
// run of it was further on than this run started is an old copy. It stops before that
// connection carries a vote or an entry.
//
// The start is compared, and not the present state, because a copy that has since caught up
// may have done so from a leader that its own vote elected.

// compareSightings orders by term and then by index. The last alone is worth keeping, since
// a log that has reached a term still has all that was applied in earlier ones.
func compareSightings(a, b *peer.Sighting) int {
	return cmp.Or(cmp.Compare(a.GetTerm(), b.GetTerm()), cmp.Compare(a.GetIndex(), b.GetIndex()))
}

// noteStart reads how far the node is before Raft runs, and compares that with what the
// peers that it has just met have seen.
func (r *replica) noteStart(met []meeting) error {
	// The key is Raft's. It is missing from a new log, and no other failure returns.
	term, _ := r.stable.GetUint64([]byte("CurrentTerm"))
	index, _ := r.stable.LastIndex()
	if newest := r.snapshots.Newest(); newest != nil {
		index = max(index, newest.Index)
	}
	r.node.started.Store(&peer.Sighting{Term: term, Index: index})
	for _, m := range inCluster(r.cluster, met) {
		if err := r.node.learn(m.hello.Seen); err != nil {
			return err
		}
	}
	return nil
}

// learn takes in a peer's sightings, and stops the node if they show it to be an old copy.
func (n *node) learn(seen *peer.Sightings) error {
	started, own := n.started.Load(), seen.GetById()[n.dir.Identity().NodeID]
	if own != nil && own.Process != n.process && (started.Term < own.Term || started.Index < own.Index) {
		return n.refuse(fmt.Errorf("%s is an old copy: it started at term %d and entry %d, and its peers have known %s at term %d and entry %d; "+
			"empty the directory, and the node joins as a new member",
			n.dir.Path(""), started.Term, started.Index, n.opts.Name, own.Term, own.Index))
	}
	if membership := seen.GetMembership(); membership != nil {
		n.memory.noteMembership(membership)
	}
	for id, sighting := range seen.GetById() {
		n.memory.see(id, sighting)
	}
	return nil
}
