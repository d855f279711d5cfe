package raftfsm

import (
	"slices"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// The directory of a member that was removed or replaced may come back, with a log in which
// it still has a vote. Two of them are a majority of the members as they were, and can elect
// a leader that lacks committed writes.
//
// So each node remembers which ids are retired, and tells its peers along with the sightings.
// No stream is opened to or from a retired id, and a node that hears that its own is retired
// neither serves nor votes. It runs on, since it may be added again.
//
// Only a committed configuration retires an id, because any other may yet be dropped. Its
// index settles which of two nodes knows better.

// maxRetired bounds the list, which is part of every handshake. The oldest are forgotten.
const maxRetired = 32

// mergeMemberships returns the later one's members, and as retired all the other ids that
// either has known.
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

// noteCommitted takes in a configuration that has committed at index.
func (m *memory) noteCommitted(index uint64, configuration raft.Configuration) {
	committed := &peer.Membership{Index: index}
	for _, server := range configuration.Servers {
		committed.Current = append(committed.Current, string(server.ID))
	}
	m.noteMembership(committed)
}

// isRetired lets the log overrule the memory, if the log has gone further and has the id as a
// member again. A crash can leave the memory behind, and only a commit would then correct it,
// which may need that member's vote.
func (n *node) isRetired(id string) bool {
	_, seen := n.memory.public()
	if !slices.Contains(seen.Membership.GetRetired(), id) {
		return false
	}
	r := n.replica.Load()
	return r == nil || r.raft.LastIndex() <= seen.Membership.Index ||
		!slices.ContainsFunc(r.members(), func(m peer.Member) bool { return m.ID == id })
}
