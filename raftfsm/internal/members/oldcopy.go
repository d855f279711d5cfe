package members

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// An old copy is a directory that has been put back from a disk snapshot. It has forgotten votes
// and entries. Together with a follower that lags, it is a majority that can elect a leader without
// some committed writes.
//
// Nothing in the directory can reveal this, so its peers must. A node's stored term, and the end of
// its log or snapshot, never fall below a term and an applied index that it has once reported. The
// leader notes each member's reported progress, and gossips it with its probes. Every node saves
// the gossip, and repeats it in each handshake.
//
// Each directory also lists where its recent runs started. A run is one life of the process, and it
// starts where the run before it ended. A directory is an old copy if it once reported progress
// beyond the end of a run, or in a run that it does not list. Its present state proves nothing,
// because a copy may since have caught up from a leader that its own vote elected.
//
// Both ends of a handshake make this check before the connection carries a vote or an entry. The
// copy stops. The other node refuses it and ignores its gossip, which could otherwise displace the
// progress that exposes another copy.

// maxRuns bounds the list of runs, which is part of every handshake. The oldest are forgotten.
const maxRuns = 64

// compareProgress orders by term and then by index. Only the greatest is worth keeping, because a
// log that has reached a term still has all that was applied in earlier terms.
func compareProgress(a, b *peer.Progress) int {
	return cmp.Or(cmp.Compare(a.GetTerm(), b.GetTerm()), cmp.Compare(a.GetIndex(), b.GetIndex()))
}

// BeginRun saves how far the node's log is before Raft runs. It fails, and stops the node for good,
// if a peer that was just found has known the node to be further on.
func (n *Node) BeginRun(run *peer.Progress, found []Contact) error {
	// Save the run before any peer hears of it. A run that is not listed looks like a copy's.
	err := n.state.save(func(s *savedState) {
		s.Runs = slices.Concat(s.Runs[max(0, len(s.Runs)+1-maxRuns):], []*peer.Progress{run})
	})
	if err != nil {
		return err
	}
	n.run.Store(run)
	n.network.SetSelf(n.Hello())
	for _, c := range inCluster(n.cfg.Dir.Identity().ClusterID, found) {
		if err := n.learnFrom(c.hello); err != nil {
			return err
		}
	}
	return nil
}

// fallsShort returns the start of a run that should be at or beyond the reported progress and is
// not. It returns nil if the runs account for the report.
func fallsShort(runs []*peer.Progress, reported *peer.Progress) *peer.Progress {
	// Find the run after the one that reported. A run that is not listed must precede them all.
	next := 1 + slices.IndexFunc(runs, func(run *peer.Progress) bool { return run.Process == reported.GetProcess() })
	if reported.GetProcess() == 0 { // the first release names no run, so it may be any but this one
		next = max(0, len(runs)-1)
	}
	if next < len(runs) && (runs[next].Term < reported.GetTerm() || runs[next].Index < reported.GetIndex()) {
		return runs[next]
	}
	return nil
}

// knowsAsCopy reports whether this node's gossip shows the other node to be an old copy.
func (n *Node) knowsAsCopy(other *peer.Hello) bool {
	return fallsShort(other.GetRuns(), n.Gossip().Progress[other.GetNodeId()]) != nil
}

// learnFrom is Learn for a handshake. The peer may be retired, or a copy, or have yet to list its
// runs and so be a copy for all we know. It is then believed only in what it says of this node.
func (n *Node) learnFrom(other *peer.Hello) error {
	if len(other.Runs) == 0 || n.knowsAsCopy(other) || n.hasRetired(other) {
		return n.stopIfCopy(other.Gossip)
	}
	return n.Learn(other.Gossip)
}

// stopIfCopy stops the node for good if a peer's gossip shows it to be an old copy.
func (n *Node) stopIfCopy(gossip *peer.Gossip) error {
	reported := gossip.GetProgress()[n.cfg.Dir.Identity().NodeID]
	started := fallsShort(n.state.read().Runs, reported)
	if started == nil {
		return nil
	}
	return n.stopForGood(fmt.Errorf("%s is an old copy: it started at term %d and entry %d, and its peers have known %s at term %d and entry %d; "+
		"empty the directory, and the node joins as a new member",
		n.cfg.Dir.Path(""), started.Term, started.Index, n.cfg.Name, reported.Term, reported.Index))
}

// Learn takes in a peer's gossip, which may be nil. If that shows this node to be an old copy,
// Learn stops the node for good instead, and returns why.
func (n *Node) Learn(gossip *peer.Gossip) error {
	if err := n.stopIfCopy(gossip); err != nil {
		return err
	}
	if committed := gossip.GetMembership(); committed != nil {
		n.state.noteMembership(committed)
	}
	for id, progress := range gossip.GetProgress() {
		n.state.noteProgress(id, progress)
	}
	return nil
}
