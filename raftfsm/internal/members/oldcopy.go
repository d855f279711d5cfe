package raftfsm

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// A directory that is put back from a disk snapshot has forgotten votes and entries. With a
// follower that lags, it is a majority that can elect a leader without committed writes.
//
// Nothing in the directory can show this, so its peers must. A node's stored term, and the
// end of its log or snapshot, never fall below a term and an applied index that it has once
// reported. The leader notes each member's reports, and sends them all with its probes.
// Every node saves them, and says them in each handshake.
//
// Each directory also lists where its recent runs started, which is where the one before had
// ended. A directory is an old copy if it was sighted beyond the end of a run, or in a run that
// it does not list. Its present state proves nothing, because a copy that has since caught up
// may have done so from a leader that its own vote elected.
//
// Both ends of a handshake make this check, before the connection carries a vote or an entry.
// The copy stops. The other node refuses it, and takes none of its sightings, which could
// otherwise displace those that expose another copy.

// maxRuns bounds the list, which is part of every handshake. The oldest are forgotten.
const maxRuns = 64

// compareSightings orders by term and then by index. The last alone is worth keeping, since
// a log that has reached a term still has all that was applied in earlier ones.
func compareSightings(a, b *peer.Sighting) int {
	return cmp.Or(cmp.Compare(a.GetTerm(), b.GetTerm()), cmp.Compare(a.GetIndex(), b.GetIndex()))
}

// noteStart saves how far the node is before Raft runs, and compares its runs with what the
// peers that it has just met have seen.
func (r *replica) noteStart(met []meeting) error {
	// The key is Raft's. It is missing from a new log, and no other failure returns.
	term, _ := r.stable.GetUint64([]byte("CurrentTerm"))
	index, _ := r.stable.LastIndex()
	if newest := r.snapshots.Newest(); newest != nil {
		index = max(index, newest.Index)
	}
	n, run := r.node, &peer.Sighting{Process: r.node.process, Term: term, Index: index}
	if err := n.memory.addRun(run); err != nil { // a run that is sighted and not listed would look like a copy's
		return err
	}
	n.started.Store(run)
	n.network.SetSelf(n.hello())
	for _, m := range inCluster(r.cluster, met) {
		if err := n.learnFrom(m.hello); err != nil {
			return err
		}
	}
	return nil
}

// fallsShort returns the start of a run that should be at or beyond the sighting and is not.
// It returns nil if runs account for the sighting.
func fallsShort(runs []*peer.Sighting, sighting *peer.Sighting) *peer.Sighting {
	// A run that is not listed must be from before the first that is.
	next := 1 + slices.IndexFunc(runs, func(run *peer.Sighting) bool { return run.Process == sighting.GetProcess() })
	if sighting.GetProcess() == 0 { // the first release lists no run, so this may be any but the present one
		next = max(0, len(runs)-1)
	}
	if next < len(runs) && (runs[next].Term < sighting.GetTerm() || runs[next].Index < sighting.GetIndex()) {
		return runs[next]
	}
	return nil
}

// knowsAsCopy reports whether this node's sightings show another to be an old copy.
func (n *node) knowsAsCopy(other *peer.Hello) bool {
	_, seen := n.memory.public()
	return fallsShort(other.GetRuns(), seen.ById[other.GetNodeId()]) != nil
}

// learnFrom is learn for a handshake. From a peer that is a copy, or that has yet to list its
// runs and so may be one, it takes only what that has seen of this node.
func (n *node) learnFrom(other *peer.Hello) error {
	if len(other.Runs) == 0 || n.knowsAsCopy(other) || n.isRetired(other.NodeId) {
		return n.stopIfCopy(other.Seen)
	}
	return n.learn(other.Seen)
}

// stopIfCopy stops the node if a peer's sightings show it to be an old copy.
func (n *node) stopIfCopy(seen *peer.Sightings) error {
	own := seen.GetById()[n.dir.Identity().NodeID]
	started := fallsShort(n.memory.runs(), own)
	if started == nil {
		return nil
	}
	return n.refuse(fmt.Errorf("%s is an old copy: it started at term %d and entry %d, and its peers have known %s at term %d and entry %d; "+
		"empty the directory, and the node joins as a new member",
		n.dir.Path(""), started.Term, started.Index, n.opts.Name, own.Term, own.Index))
}

// learn takes in a peer's sightings, unless they stop the node.
func (n *node) learn(seen *peer.Sightings) error {
	if err := n.stopIfCopy(seen); err != nil {
		return err
	}
	if membership := seen.GetMembership(); membership != nil {
		n.memory.noteMembership(membership)
	}
	for id, sighting := range seen.GetById() {
		n.memory.see(id, sighting)
	}
	return nil
}
