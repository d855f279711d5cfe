package raftfsm

import (
	"fmt"
	"slices"

	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// gate keeps a node's streams to the current members. A certificate proves only a name,
// and is still valid after its member has been removed.
type gate struct{ node *node }

// Admits lets in the members, by id and name. Raft needs one exception: a node that was
// away may not know its leader as a member, and only that leader can tell it. So the
// streams that a leader opens are also open to the present leader, and to any caller while
// there is none. Forwarding has no such need, since a leader knows every member. A retired id is
// never let in.
func (g gate) Admits(caller peer.Member, stream peer.Stream) bool {
	if g.node.isRetired(caller.ID) {
		return false
	}
	r := g.node.replica.Load()
	if r == nil { // Raft may be starting, and must then learn from those that it calls
		return stream == peer.Stream_IDENTIFY && g.node.started.Load() != nil
	}
	if stream == peer.Stream_RAFT && g.node.isRetired(r.self.ID) { // so that Expel ends its voting
		return false
	}
	leader := r.leader()
	return slices.Contains(r.members(), caller) || stream != peer.Stream_FORWARD && (leader == caller || leader == peer.Member{})
}

// Meet learns what the other node has seen of the members. That can stop this node for
// good, so it is taken only from one that could send it entries as well. Raft's streams
// and the others are then refused to and from a directory that may lack committed writes.
func (g gate) Meet(other *peer.Hello, stream peer.Stream) error {
	n := g.node
	self := n.dir.Identity()
	if other.GetClusterId() == self.ClusterID && g.Admits(other.Member(), peer.Stream_IDENTIFY) {
		if err := n.learnFrom(other); err != nil {
			return err
		}
	}
	switch {
	case stream == peer.Stream_IDENTIFY:
	case n.isRetired(other.GetNodeId()):
		return fmt.Errorf("%.64q is not a member: it has been removed or replaced", other.Name)
	case n.isRetired(self.NodeID):
		return fmt.Errorf("%s is not a member: it has been removed or replaced", self.Name)
	case n.knowsAsCopy(other):
		return fmt.Errorf("%.64q is an old copy", other.Name)
	}
	return nil
}
