package raftfsm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// A node that has lost its directory has only its peer list to tell it that there is a
// cluster, and founds one if all that it lists are blank. So every member must list a
// majority of the members, and then nothing short of a lost majority founds a second store.
//
// The leader refuses a change that would break this for a member that answers. One that is
// away must not hold up the repair of a cluster, so it checks for itself when it starts.

// checkList fails if the named node is one of members and lists too few of them.
func checkList(name string, listed, members []string, address func(name string) string) error {
	count := countShared(members, listed)
	if !slices.Contains(members, name) || count >= majority(len(members)) {
		return nil
	}
	var list []string
	for _, member := range members {
		list = append(list, member+"="+cmp.Or(address(member), "HOST:PORT"))
	}
	return fmt.Errorf("%s lists only %d of the members %s, so on an empty directory it could found a second store; restart %s with --peers %s",
		name, count, strings.Join(members, ", "), name, strings.Join(list, ","))
}

func (n *node) addressByName(name string) string { return n.network.Address(peer.Member{Name: name}) }

// checkOwnPeers checks this node's list against the members that it knew as of progress, or
// against those of the peer that is furthest beyond that.
func (n *node) checkOwnPeers(members []string, progress *peer.Sighting, met []meeting) error {
	for _, m := range met {
		theirs := m.hello.Seen.GetById()[m.hello.NodeId]
		if len(m.hello.Members) > 0 && (len(members) == 0 || compareSightings(theirs, progress) > 0) {
			members, progress = m.hello.Members, theirs
		}
	}
	return checkList(n.opts.Name, n.opts.names(), members, n.addressByName)
}

// checkPlacement checks the lists for a node that is to be added or moved to an address.
func (r *replica) checkPlacement(placed *peer.Hello, address string) error {
	members, affected := r.names(), []*peer.Hello{placed}
	if at, known := slices.BinarySearch(members, placed.Name); !known {
		members, affected = slices.Insert(members, at, placed.Name), append(r.hellos(), placed)
	}
	return checkLists(affected, members, func(name string) string {
		if name == placed.Name {
			return address
		}
		return r.node.addressByName(name)
	})
}

// checkRemoval checks the lists of the members that would be left.
func (r *replica) checkRemoval(name string) error {
	left := slices.DeleteFunc(r.names(), func(member string) bool { return member == name })
	return checkLists(r.hellos(), left, r.node.addressByName)
}

// hellos returns what this node, and each member that answers, says of itself.
func (r *replica) hellos() []*peer.Hello {
	hellos := []*peer.Hello{r.node.hello()}
	for _, m := range inCluster(r.cluster, r.node.meetPeers()) {
		hellos = append(hellos, m.hello)
	}
	return hellos
}

func checkLists(nodes []*peer.Hello, members []string, address func(name string) string) error {
	var err error
	for _, node := range nodes {
		err = errors.Join(err, checkList(node.Name, node.Peers, members, address))
	}
	if err != nil {
		return fault.Invalid("after this change, %s; then repeat it", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	return nil
}
