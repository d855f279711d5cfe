package raftfsm

import (
	"fmt"
	"slices"
)

// stopIfSecondStore stops the node if its store was founded by mistake, by emptied members
// of another cluster that listed only each other and were cut off from the rest.
//
// A call from another cluster does not prove that: a wrong address makes one too, and to
// stop the real store would be as bad. So all of these must hold, and otherwise the call is
// only a problem in the status.
//   - The caller leads, so it has a majority. A node left over from a dead cluster does not.
//   - Its cluster is no newer than this one.
//   - It has the names of a majority of this store's members, and a majority without them.
//   - This store has only ever had its founders. One that an operator has restored, recovered
//     or added to is meant to be there, and no member that it has removed can stop it.
func (r *replica) stopIfSecondStore() {
	n := r.node
	caller := n.network.Summoner(summonsInterval)
	if caller == nil || caller.ClusterId == r.cluster || !caller.Leads {
		return
	}
	founded, _ := n.memory.public()
	names := r.names()
	shared := countShared(names, caller.Members)
	if caller.Founded > founded || shared < majority(len(names)) || len(caller.Members)-shared < majority(len(caller.Members)) ||
		n.memory.membersHaveChanged() {
		return
	}
	_ = n.refuse(fmt.Errorf("%s holds a second store, %s: %s is a member of the older cluster %.40q, which %.64q leads; "+
		"that cluster knows none of the keys that were used here, so set the directory aside to look them up, "+
		"and start the node on an empty one, with all the members in its --peers",
		n.dir.Path(""), r.cluster, n.opts.Name, caller.ClusterId, caller.Name))
}

// countShared returns how many of names are among others.
func countShared(names, others []string) int {
	return len(slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !slices.Contains(others, name) }))
}
