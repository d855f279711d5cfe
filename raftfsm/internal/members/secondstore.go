package raftfsm

import (
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// maxSecondStoreAge is the age past which no call stops a store. A second store is called as
// soon as its real cluster can reach it, while a wrong address can find a store of any age.
const maxSecondStoreAge = time.Hour

// stopIfSecondStore stops the node if its store was founded by mistake, by emptied members
// of another cluster that listed only each other and were cut off from the rest.
//
// A call from another cluster does not prove that: a wrong address makes one too, and to
// stop the real store would be as bad. So all of these must hold, and otherwise the call is
// only a problem in the status.
//   - This node founded the store. One that joined it may not know its members yet.
//   - This store knows when it was founded, and that was recently.
//   - The caller's cluster is no newer, and may have lost this store's members.
//   - This store has only ever had its founders. One that an operator has restored, recovered
//     or added to is meant to be there, and no member that it has removed can stop it.
func (r *replica) stopIfSecondStore() {
	n := r.node
	caller := n.network.Summoner(summonsInterval)
	if caller == nil || caller.ClusterId == r.cluster || !isFounder(n.dir.Identity()) {
		return
	}
	founded, _ := n.memory.public()
	recent := founded != 0 && n.opts.host.Wall().Sub(time.UnixMicro(founded)).Abs() < maxSecondStoreAge
	if !recent || caller.Founded > founded || !mayHaveLost(caller, r.names()) || n.memory.membersHaveChanged() {
		return
	}
	_ = n.refuse(fmt.Errorf("%s holds a second store, %s: %.64q calls %s a member of the older cluster %.40q; "+
		"that cluster knows none of the keys that were used here, so set the directory aside to look them up, "+
		"and start the node on its earlier one, or else on an empty one with all the members in its --peers; "+
		"if this is the real store, stop the caller or correct its --peers, delete %s, and start the node again",
		n.dir.Path(""), r.cluster, caller.Name, n.opts.Name, caller.ClusterId, n.dir.Path(memoryFile)))
}

// mayHaveLost reports whether a store of these names may be the emptied members of the caller's cluster.
func mayHaveLost(caller *peer.Hello, names []string) bool {
	shared := countShared(names, caller.Members)
	if caller.Leads { // it has a majority, which must not need these names
		return shared >= majority(len(names)) && len(caller.Members)-shared >= majority(len(caller.Members))
	}
	// It may be the last survivor. Its sightings show that its cluster has been in service.
	return shared == len(names) && !slices.Contains(names, caller.Name) && len(caller.Seen.GetById()) > 0
}

// countShared returns how many of names are among others.
func countShared(names, others []string) int {
	return len(slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !slices.Contains(others, name) }))
}
