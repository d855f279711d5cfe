package raftfsm

import (
	"time"

	"github.com/onceward/onceward/raftfsm/internal/peer"
)

const (
	watchInterval = 25 * time.Millisecond

	// A node that has heard from no leader for this long is cut off; see [peer.Scale]. Raft takes up
	// to three election timeouts to miss a leader, and up to two more for each split vote.
	cutOffAfter = 3 * time.Second
)

// leaderWatch acts on the coming and going of leaders. Calls wait for it, so it has a goroutine of
// its own and never uses the network: the maintenance of a new leader spends seconds on the silent
// member that it has replaced.
type leaderWatch struct {
	*replica

	// The last leader that the node knew, and its term.
	leader peer.Member
	term   uint64

	formerHeard time.Time // when the node last heard from the leader before that one
}

// check looks at who leads, and ends the forwarded calls that no longer have a leader to wait for.
func (w *leaderWatch) check() {
	// The contact is read first, so that it cannot be from a later leader.
	n, contact := w.node, w.raft.LastContact()
	leader, term := w.members.Leader(), w.raft.CurrentTerm()
	switch {
	case leader == peer.Member{}:
	case leader != w.leader || term != w.term:
		n.opts.Logger.Info("the cluster has a leader", "leader", leader.Name, "term", term)
		if w.term != 0 && term != w.term {
			n.meters.LeaderChanged()
		}
		w.leader, w.term, w.formerHeard = leader, term, *n.heard.Swap(new(time.Now()))
	case leader == w.self:
		n.heard.Store(new(time.Now()))
	case contact.After(*n.heard.Load()):
		n.heard.Store(&contact)
	}

	// A leader that has handed over gets an election timeout for its last replies to arrive. One
	// that fell silent has had that long already.
	replaced := leader != peer.Member{} && time.Since(w.formerHeard) >= n.opts.ElectionTimeout
	if replaced || n.isCutOff() {
		w.forwarder.keepOnly(leader)
	} else {
		w.forwarder.hangUpIdle(leader)
	}
}

// isCutOff reports whether the node has been without a leader for longer than an election takes.
func (n *node) isCutOff() bool {
	return time.Since(*n.heard.Load()) >= n.opts.scale().Of(cutOffAfter)
}
