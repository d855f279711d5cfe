package raftfsm

import (
	"errors"
	"slices"

	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// gate keeps a node's streams to the current members. A certificate proves only a name,
// and is still valid after its member has been removed.
type gate struct{ node *node }

// Admits lets in the members, by id and name. Raft needs one exception: a node that was
// away may not know its leader as a member, and only that leader can tell it. So the
// streams that a leader opens are also open to the present leader, and to any caller while
// there is none. Forwarding has no such need, since a leader knows every member.
func (g gate) Admits(caller peer.Member, stream peer.Stream) bool {
	r := g.node.replica.Load()
	if r == nil { // Raft may be starting, and must then learn from those that it calls
		return stream == peer.Stream_IDENTIFY && g.node.started.Load() != nil
	}
	leader := r.leader()
	return slices.Contains(r.members(), caller) || stream != peer.Stream_FORWARD && (leader == caller || leader == peer.Member{})
}

// Meet learns what the other node has seen of the members. That can stop this node for
// good, so it is taken only from one that could send it entries as well.
func (g gate) Meet(other *peer.Hello, stream peer.Stream) error {
	switch n := g.node; {
	case other.GetClusterId() == n.dir.Identity().ClusterID && g.Admits(other.Member(), stream):
		return n.learn(other.Seen)
	case stream == peer.Stream_IDENTIFY:
		return nil
	case n.replica.Load() == nil:
		return errors.New("this node is not ready for that stream")
	}
	return errors.New("the caller is not a member, as far as this node knows")
}
