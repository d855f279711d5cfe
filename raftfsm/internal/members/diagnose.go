package members

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/raftfsm/internal/peer"
)

const (
	outsiderTrouble = "it is not a member; add it, or stop it"

	noBootstrapTrouble = "every peer answers, but none has a store, and --no-bootstrap forbids an empty one; " +
		"restore a backup, or, if there has never been a store, start the nodes once without that flag"

	// A node cannot tell which of two clusters is the real one, and its directory may be the last
	// copy of the real one. So the advice is never to delete it.
	otherClusterAdvice = "keep this node's directory, and check --data and --peers; if the others have lost their directories, " +
		"they may be a second store: stop them, and put those back or run `onceward recover` on this one; " +
		"if theirs is the real store, set this directory aside, and give this node another"
)

// Trouble tells an operator why the node has not joined a cluster, or knows no leader. It means
// nothing while the node has a leader.
func (n *Node) Trouble() string { return *n.trouble.Load() }

// IsOutsider reports whether the node's trouble is that it is not a member, which waiting will not
// cure.
func (n *Node) IsOutsider() bool { return n.Trouble() == outsiderTrouble }

// noteTrouble updates the trouble after a round of discovery, and logs it once if it lasts.
func (n *Node) noteTrouble(found []Contact) {
	trouble := describeTrouble(n.Hello(), found, n.cfg.NoBootstrap)
	previous := n.trouble.Swap(&trouble)
	if *previous != trouble {
		n.troubledRounds = 0
	}
	n.troubledRounds++
	if n.troubledRounds == roundsBeforeLog {
		n.cfg.Logger.Warn("waiting for the cluster", "because", trouble)
	}
}

func describeTrouble(self *peer.Hello, found []Contact, noBootstrap bool) string {
	var troubles, advice []string
	// The log of a node that was away may lack this member. The gossip has the latest configuration
	// that any peer knows, and so overrules all logs but those of the first release, which sends none.
	committed := self.Gossip.GetMembership()
	excludes := func(h *peer.Hello) bool {
		overruled := h.Gossip != nil && slices.Contains(committed.GetCurrent(), self.NodeId)
		return !overruled && len(h.Members) > 0 && !slices.Contains(h.Members, self.Name)
	}
	outsider := excludes(self) || slices.Contains(committed.GetRetired(), self.NodeId)
	for _, c := range found {
		other := c.hello.GetClusterId()
		switch {
		case c.err != nil:
			troubles = append(troubles, fmt.Sprintf("%s: %v", c.name, c.err))
		case self.Restored && c.hello.Restored:
			troubles = append(troubles, c.name+" was restored too; restore one node, and start the others empty")
		case self.Restored && other != "":
			troubles = append(troubles, fmt.Sprintf("%s is in cluster %.40q; a restored node bootstraps a new one, once the others are empty", c.name, other))
		case other != "" && other != self.ClusterId:
			troubles = append(troubles, fmt.Sprintf("%s is in cluster %.40q", c.name, other))
			if self.ClusterId != "" {
				advice = []string{otherClusterAdvice}
			}
		default:
			outsider = outsider || excludes(c.hello)
			if c.hello.Leads {
				troubles = append(troubles, c.name+" leads, and has yet to reach this node; if its address has changed, move it")
			}
		}
	}
	switch {
	case outsider:
		return outsiderTrouble
	case len(troubles) > 0:
		slices.Sort(troubles)
		return strings.Join(append(slices.Compact(troubles), advice...), "; ")
	case self.ClusterId == "" && noBootstrap && !self.Restored && !slices.ContainsFunc(found, func(c Contact) bool { return c.hello.Restored }):
		return noBootstrapTrouble
	case self.ClusterId == "":
		return "every peer answers, and one of them is to found the cluster"
	}
	return "every peer answers, but none is elected yet; if a majority have lost their directories, recover from a survivor"
}

// Describe fills in the members of a status that already has its role. It returns the problems
// that this node sees with them.
func (m *Manager) Describe(status *api.Status) (problems []string) {
	status.Members = m.describeMembers(m.healthIfLeader())
	for _, member := range status.Members {
		health := cmp.Or(member.Health, new(api.Health))
		switch {
		case member.PeerAddress == "":
			problems = append(problems, "the member "+member.Name+" is not among its peers")
		case member.Health == nil && status.Role == api.RoleLeader:
			problems = append(problems, "it has yet to hear from "+member.Name)
		case health.NoSpace && member.ID == m.self.ID: // the engine reports this, with figures
		case health.Problem != "":
			problems = append(problems, health.Problem)
		}
	}
	// The leader reports this too, but its status may have been taken before this node was emptied.
	if err := m.CheckVote(); err != nil {
		problems = append(problems, fault.From(err).Detail)
	}
	if caller := m.foreignCaller(); caller != nil {
		problems = append(problems, fmt.Sprintf("%.64q, of cluster %.40q, takes this node for a member of its own; stop one of the two stores", caller.Name, caller.ClusterId))
	}
	// The node passed this check at its start, but the members may have changed while it was cut off.
	if err := m.node.checkOwnPeers(m.names(), nil, nil); err != nil {
		problems = append(problems, err.Error())
	}
	return problems
}

func (m *Manager) describeMembers(checked *Health) []api.Member {
	described := []api.Member{}
	for _, server := range m.servers() {
		member := peer.MemberAt(server.Address)
		d := api.Member{
			Name: member.Name, ID: member.ID, Voter: server.Suffrage == raft.Voter,
			PeerAddress: m.node.network.Address(member), ClientAddress: m.node.network.ClientAddress(member.Name),
		}
		if health, ok := checked.members[member]; ok {
			health.Problem = problemOf(d, health)
			d.Health = &health
		}
		described = append(described, d)
	}
	slices.SortStableFunc(described, func(a, b api.Member) int { return strings.Compare(a.Name, b.Name) })
	return described
}

func problemOf(member api.Member, h api.Health) string {
	switch {
	case h.Silent:
		return "no answer from " + member.Name
	case h.NoSpace && !member.Voter:
		return "the disk of " + member.Name + " is nearly full, so it gets no vote"
	case h.NoSpace:
		return "the disk of " + member.Name + " is nearly full, so new keys are refused"
	case math.Abs(h.ClockOffsetSeconds) > MaxClockOffset.Seconds():
		return fmt.Sprintf("the clock of %s is off by %+.1fs", member.Name, h.ClockOffsetSeconds)
	case !member.Voter || h.Behind:
		return fmt.Sprintf("%s is catching up, %d entries behind", member.Name, h.Lag)
	}
	return ""
}
