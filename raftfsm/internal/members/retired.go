package members

import (
	"slices"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// The directory of a member that was removed or replaced may come back, with a log in which it
// still has a vote. Two such directories are a majority of the members as they once were, and can
// elect a leader that lacks committed writes.
//
// So each node remembers which ids are retired, and gossips them. No stream is opened to or from a
// retired id. A node that hears that its own id is retired neither serves nor votes, but it keeps
// running, since it may be added again.
//
// Only a committed configuration retires an id, because any other may yet be dropped. When two
// nodes disagree, the one whose configuration has the higher index is right.
//
// A retired node is not believed on that alone, since old copies can elect a leader and commit
// configurations of their own. But a node that was away must be able to learn from a member itself
// that it has been added again, because the two may be all that is left of a majority.

// maxRetired bounds the list of ids, which is part of every handshake. The oldest are forgotten.
const maxRetired = 32

// mergeMemberships returns the members of whichever argument has the higher index. Every other id
// that either has known is retired.
func mergeMemberships(earlier, later *peer.Membership) *peer.Membership {
	if earlier.GetIndex() > later.GetIndex() {
		earlier, later = later, earlier
	}
	retired := slices.DeleteFunc(slices.Concat(earlier.GetRetired(), earlier.GetCurrent()), func(id string) bool {
		return slices.Contains(later.GetCurrent(), id) || slices.Contains(later.GetRetired(), id)
	})
	retired = append(retired, later.GetRetired()...)
	return &peer.Membership{Index: later.GetIndex(), Current: later.GetCurrent(), Retired: retired[max(0, len(retired)-maxRetired):]}
}

// NoteCommitted takes in a configuration that has committed at index, and retires the ids that it
// leaves out.
func (n *Node) NoteCommitted(index uint64, configuration raft.Configuration) {
	committed := &peer.Membership{Index: index}
	for _, server := range configuration.Servers {
		committed.Current = append(committed.Current, string(server.ID))
	}
	n.state.noteMembership(committed)

	own := n.state.read()
	nonvoter := slices.ContainsFunc(configuration.Servers, func(s raft.Server) bool { return string(s.ID) == own.NodeID && s.Suffrage != raft.Voter })
	if n.state.isAddedBy(index, nonvoter) && index > own.AddedAt {
		// Save this at once. The node is about to get a vote, and after a crash it would not apply
		// the entry again until there was a leader.
		n.saveOrLog(func(s *savedState) { s.AddedAt = max(s.AddedAt, index) })
	}
}

// isAddedBy takes in the next configuration of the node's own log, and reports whether that is the
// first of a series in which the node is a member without a vote. Only adding it has that effect.
func (s *state) isAddedBy(index uint64, nonvoter bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if index <= s.configuration {
		return false
	}
	was := s.nonvoter
	s.configuration, s.nonvoter = index, nonvoter
	return nonvoter && !was
}

// hasRetired reports whether the other node is retired, and does not show that it has been added
// since the configuration by which this node knows that.
func (n *Node) hasRetired(other *peer.Hello) bool {
	return n.isRetired(other.GetNodeId()) && other.GetAddedAt() <= n.Gossip().Membership.GetIndex()
}

// Refresh closes the connections of nodes that are no longer members, and brings the node's state
// into line with Raft's configuration. It does nothing until the node has a manager.
func (n *Node) Refresh() {
	if m := n.cfg.Manager(); m != nil {
		n.network.DropUnadmitted()
		n.state.noteMembers(m.All())
	}
}

// isRetired reports whether the id has been removed or replaced.
//
// The log overrules the gossip if it has gone further and has the id as a member again. A crash can
// leave the saved gossip out of date, and only a commit would correct it, which may need that very
// member's vote.
func (n *Node) isRetired(id string) bool {
	committed := n.Gossip().Membership
	if !slices.Contains(committed.GetRetired(), id) {
		return false
	}
	m := n.cfg.Manager()
	return m == nil || m.cfg.Raft.LastIndex() <= committed.Index || !hasID(m.All(), id)
}

func hasID(members []peer.Member, id string) bool {
	return slices.ContainsFunc(members, func(member peer.Member) bool { return member.ID == id })
}
