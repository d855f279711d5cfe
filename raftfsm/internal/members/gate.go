package members

import (
	"fmt"
	"slices"

	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// gate is the [peer.Gate] that limits a node's streams to the current members. TLS cannot do that,
// because a certificate proves only a name, and stays valid after its member has been removed.
type gate struct{ node *Node }

// Admits lets in the members, by id and name, and never a retired id.
//
// Raft needs one exception. A node that was away may not know that its leader has become a member,
// and only that leader can tell it. So the streams that a leader opens are also open to the present
// leader, and to any caller while there is none. Forwarding needs no exception, since a leader
// knows every member.
func (g gate) Admits(caller peer.Member, stream peer.Stream) bool {
	return !g.node.isRetired(caller.ID) && g.admitsUnlessRetired(caller, stream)
}

func (g gate) admitsUnlessRetired(caller peer.Member, stream peer.Stream) bool {
	n := g.node
	m := n.cfg.Manager()
	if m == nil { // Raft may be starting, and the node must then learn from the peers that it calls
		return stream == peer.Stream_IDENTIFY && n.run.Load() != nil
	}
	if stream == peer.Stream_RAFT && n.isRetired(m.self.ID) { // a retired node must not vote
		return false
	}
	leader := m.Leader()
	return slices.Contains(m.All(), caller) || stream != peer.Stream_FORWARD && (leader == caller || leader == peer.Member{})
}

// Observe takes in the other node's gossip. Gossip can stop this node for good, so it is taken only
// from a node that would be allowed to send entries too. Observe then refuses every stream but
// IDENTIFY if the directory at either end may lack committed writes.
func (g gate) Observe(other *peer.Hello, stream peer.Stream) error {
	n := g.node
	self := n.cfg.Dir.Identity()
	if other.GetClusterId() == self.ClusterID && !n.hasRetired(other) && g.admitsUnlessRetired(other.Member(), peer.Stream_IDENTIFY) {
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
