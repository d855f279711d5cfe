package members

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// A node that has lost its directory has only its peer list to tell it that there is a cluster, and
// it bootstraps a new one if all the nodes that it lists are uninitialised. So every member must
// list a majority of the members. A second store can then arise only if a majority are lost.
//
// The leader refuses a change that would break this rule for a member that answers. A member that
// is away must not hold up the repair of a cluster, so it checks its own list when it starts.

// checkList fails if the named node is one of the members and lists too few of them. The error
// suggests a full list, with the addresses that addressOf gives.
func checkList(name string, listed, members []string, addressOf func(name string) string) error {
	count := countShared(members, listed)
	if !slices.Contains(members, name) || count >= Majority(len(members)) {
		return nil
	}
	var list []string
	for _, member := range members {
		list = append(list, member+"="+cmp.Or(addressOf(member), "HOST:PORT"))
	}
	return fmt.Errorf("%s lists only %d of the members %s, so on an empty directory it could found a second store; restart %s with --peers %s",
		name, count, strings.Join(members, ", "), name, strings.Join(list, ","))
}

func (n *Node) addressOf(name string) string { return n.network.Address(peer.Member{Name: name}) }

// checkOwnPeers checks this node's peer list against the members that it knew at that progress. If
// a peer has come further, the members known to the furthest peer count instead.
func (n *Node) checkOwnPeers(members []string, progress *peer.Progress, found []Contact) error {
	for _, c := range found {
		theirs := c.hello.Gossip.GetProgress()[c.hello.NodeId]
		if len(c.hello.Members) > 0 && (len(members) == 0 || compareProgress(theirs, progress) > 0) {
			members, progress = c.hello.Members, theirs
		}
	}
	return checkList(n.cfg.Name, n.peerNames, members, n.addressOf)
}

// checkPlacement checks the peer lists before a node is added or moved to an address. An addition
// may raise the majority, so it affects every member. A move affects only the node itself.
func (m *Manager) checkPlacement(placed *peer.Hello, address string) error {
	members, affected := m.names(), []*peer.Hello{placed}
	if at, known := slices.BinarySearch(members, placed.Name); !known {
		members, affected = slices.Insert(members, at, placed.Name), append(m.hellos(), placed)
	}
	return checkLists(affected, members, func(name string) string {
		if name == placed.Name {
			return address
		}
		return m.node.addressOf(name)
	})
}

// hellos returns the Hello of this node and of each member that answers.
func (m *Manager) hellos() []*peer.Hello {
	hellos := []*peer.Hello{m.node.Hello()}
	for _, c := range inCluster(m.cluster, m.node.contactPeers()) {
		hellos = append(hellos, c.hello)
	}
	return hellos
}

// checkLists is checkList for several nodes, against the members that a change would leave.
func checkLists(nodes []*peer.Hello, members []string, addressOf func(name string) string) error {
	var err error
	for _, node := range nodes {
		err = errors.Join(err, checkList(node.Name, node.Peers, members, addressOf))
	}
	if err != nil {
		return fault.Invalid("after this change, %s; then repeat it", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	return nil
}
