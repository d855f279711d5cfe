package raftfsm

import (
	"fmt"
	"slices"
	"strings"

	"github.com/onceward/onceward/raftfsm/internal/peer"
)

const (
	outsiderTrouble = "it is not a member; add it, or stop it"

	// A node cannot tell which of two clusters is the real one, and its directory may be the last copy of that.
	otherClusterAdvice = "keep this node's directory, and check --data and --peers; if the others have lost their directories, " +
		"they may be a second store: stop them, and put those back or run `onceward recover` on this one; " +
		"if theirs is the real store, set this directory aside, and give this node another"
)

// describeTrouble says why a node has no cluster or no leader, from whom it has met.
func describeTrouble(self *peer.Hello, meetings []meeting) string {
	var troubles []string
	excludes := func(h *peer.Hello) bool { return len(h.Members) > 0 && !slices.Contains(h.Members, self.Name) }
	var advice []string
	outsider := excludes(self) || slices.Contains(self.Seen.GetMembership().GetRetired(), self.NodeId)
	for _, m := range meetings {
		switch other := m.hello.GetClusterId(); {
		case m.err != nil:
			troubles = append(troubles, fmt.Sprintf("%s: %v", m.name, m.err))
		case self.Restored && m.hello.Restored:
			troubles = append(troubles, m.name+" was restored too; restore one node, and start the others empty")
		case self.Restored && other != "":
			troubles = append(troubles, fmt.Sprintf("%s is in cluster %.40q; a restored node founds a new one, once the others are empty", m.name, other))
		case other != "" && other != self.ClusterId:
			troubles = append(troubles, fmt.Sprintf("%s is in cluster %.40q", m.name, other))
			if self.ClusterId != "" {
				advice = []string{otherClusterAdvice}
			}
		default:
			if outsider = outsider || excludes(m.hello); m.hello.Leads {
				troubles = append(troubles, m.name+" leads, and has yet to reach this node; if its address has changed, move it")
			}
		}
	}
	switch {
	case outsider:
		return outsiderTrouble
	case len(troubles) > 0:
		slices.Sort(troubles)
		return strings.Join(append(slices.Compact(troubles), advice...), "; ")
	case self.ClusterId == "":
		return "every peer answers, and one of them is to found the cluster"
	}
	return "every peer answers, but none is elected yet; if a majority have lost their directories, recover from a survivor"
}
