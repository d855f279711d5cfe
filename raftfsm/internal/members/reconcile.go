package members

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// Reconcile has the leader check the members' health, replace those that have lost their
// directories, and give a vote to those that have caught up. On any other node it only drops what
// is left from leading. Calls must not overlap.
func (m *Manager) Reconcile() {
	if m.cfg.Raft.State() != raft.Leader {
		m.cfg.Prober.Keep(nil)
		m.health.Store(nil)
		return
	}
	members := m.All()
	m.cfg.Prober.Keep(members)
	previous := m.health.Load()
	current := m.checkHealth(members, cmp.Or(previous, new(Health)))
	m.health.Store(current)
	m.cfg.OnReplies(current.replies)

	for _, member := range members {
		err := m.reconcile(member, previous, current)
		if err != nil && err.Error() != m.lastFailure && m.node.life.Err() == nil {
			m.lastFailure = err.Error()
			m.node.cfg.Logger.Warn("a change of members failed, and will be tried again", "member", member.Name, "error", err)
		}
	}
}

// reconcile makes the change that one member calls for, if any. previous is nil in the first round.
func (m *Manager) reconcile(member peer.Member, previous, current *Health) error {
	named, voters, health := m.named(member.Name), m.Voters(), current.members[member]
	if len(named) == 0 {
		return nil
	}
	newest, votes := named[len(named)-1], slices.Contains(voters, member)
	caughtUp := previous != nil && health.AppliedIndex >= previous.applied
	switch {
	case member != newest && (health.Silent || slices.Contains(voters, newest) || !votes):
		return m.inTurn(m.node.life, func() error { return m.retireReplaced(member) })
	case member != newest: // it keeps its vote for as long as it answers and its replacement has none
	case health.Silent:
		return m.replaceIfNew(member)
	case !votes && caughtUp && current.fitToVote(member, voters):
		return m.inTurn(m.node.life, func() error { return m.promote(member) })
	}
	return nil
}

// fitToVote reports whether the member's vote would do no harm. One voter with a full disk makes
// the whole cluster refuse new keys, and a new leader may need a voter's clock to tell the time.
func (h *Health) fitToVote(member peer.Member, voters []peer.Member) bool {
	candidate := h.members[member]
	return !candidate.NoSpace && slices.ContainsFunc(voters, func(v peer.Member) bool {
		voter := h.members[v]
		return !voter.Silent && math.Abs(voter.ClockOffsetSeconds-candidate.ClockOffsetSeconds) < MaxClockOffset.Seconds()
	})
}

// replaceIfNew admits the node at a silent member's address, if that node has another id. Only that
// address is trusted, so a stray node that takes the name elsewhere evicts nobody.
func (m *Manager) replaceIfNew(old peer.Member) error {
	assigned := m.Assigned(old)
	ctx, cancel := context.WithTimeout(m.node.life, m.node.cfg.Scale.Of(discoveryTimeout))
	defer cancel()
	hello, _ := m.node.network.Identify(ctx, old.Name)
	if hello.GetClusterId() != m.cluster || hello.NodeId == old.ID {
		return nil
	}
	return m.inTurn(m.node.life, func() error {
		if !slices.Contains(m.named(old.Name), old) || m.Assigned(peer.Member{Name: old.Name}) != assigned {
			return nil // an operator has removed or moved it meanwhile
		}
		return m.admit(peer.Member{ID: hello.NodeId, Name: old.Name}, assigned)
	})
}
