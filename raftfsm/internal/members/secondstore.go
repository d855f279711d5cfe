package members

import (
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// maxSecondStoreAge is the age past which no call stops a store. A second store is called as soon
// as the real cluster can reach it, whereas a wrong address can find a store of any age.
const maxSecondStoreAge = time.Hour

// StopIfSecondStore stops the node for good if its store was bootstrapped by mistake. That happens
// when members of another cluster lose their directories, list only each other as peers, and are
// cut off from the rest.
//
// A call from another cluster is no proof, since a wrong address causes one too, and stopping the
// real store would be just as bad. So all of the following must hold. Otherwise the call is only
// reported as a problem in the status.
//   - This node is an initial voter. One that joined later may not know the members yet.
//   - This store knows when it was bootstrapped, and that was recently.
//   - The caller's cluster is no newer, and may have lost this store's members.
//   - This store has only ever had its initial voters. A store that an operator has restored,
//     recovered or added to is meant to exist, and no member that it has removed can stop it.
func (m *Manager) StopIfSecondStore() {
	n, caller := m.node, m.foreignCaller()
	if caller == nil || !IsInitialVoter(n.cfg.Dir.Identity()) {
		return
	}
	bootstrapped := n.state.read().BootstrapTime
	recent := bootstrapped != 0 && n.cfg.Wall().Sub(time.UnixMicro(bootstrapped)).Abs() < maxSecondStoreAge
	if !recent || caller.BootstrapTime > bootstrapped || !mayHaveLost(caller, m.names()) || n.state.read().Changed {
		return
	}
	_ = n.stopForGood(fmt.Errorf("%s holds a second store, %s: %.64q calls %s a member of the older cluster %.40q; "+
		"that cluster knows none of the keys that were used here, so set the directory aside to look them up, "+
		"and start the node on its earlier one, or else on an empty one with all the members in its --peers; "+
		"if this is the real store, stop the caller or correct its --peers, delete %s, and start the node again",
		n.cfg.Dir.Path(""), m.cluster, caller.Name, n.cfg.Name, caller.ClusterId, n.cfg.Dir.Path(StateFile)))
}

// foreignCaller returns the node that has just come looking for a member with this node's name, if
// it belongs to another cluster. Otherwise it returns nil.
func (m *Manager) foreignCaller() *peer.Hello {
	caller := m.node.network.LastDiscoveryCall(m.node.cfg.Scale.Of(discoveryCallWindow))
	if caller.GetClusterId() == m.cluster {
		return nil
	}
	return caller
}

// mayHaveLost reports whether the nodes with these names may be members of the caller's cluster
// that have lost their directories.
func mayHaveLost(caller *peer.Hello, names []string) bool {
	shared := countShared(names, caller.Members)
	if caller.Leads { // a leader has a majority, which must then be possible without these names
		return shared >= Majority(len(names)) && len(caller.Members)-shared >= Majority(len(caller.Members))
	}
	// The caller may be the last survivor. Its gossip shows that its cluster has been in service.
	return shared == len(names) && !slices.Contains(names, caller.Name) && len(caller.Gossip.GetProgress()) > 0
}

// countShared returns how many of names are among others.
func countShared(names, others []string) int {
	return len(slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !slices.Contains(others, name) }))
}
