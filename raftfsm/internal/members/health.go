package members

import (
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// MaxClockOffset is how far a member's wall clock may be from the median of them all before that
// counts as a problem.
const MaxClockOffset = 2500 * time.Millisecond

// Health is what the leader learnt of the members from one round of probes. It never changes.
type Health struct {
	// NoSpace is true if a voter that answered has a nearly full disk.
	NoSpace bool
	Spared  int // the least that any of those has reported

	members map[peer.Member]api.Health
	paces   map[peer.Member]pace // of the members that answered
	replies []peer.Reply         // likewise
	applied uint64               // the leader's applied index when the round began
}

// Health returns the result of the latest health check. It is nil unless this node led when
// [Manager.Reconcile] last ran.
func (m *Manager) Health() *Health { return m.health.Load() }

// healthIfLeader is like Health, but returns an empty result unless this node still leads.
func (m *Manager) healthIfLeader() *Health {
	if h := m.health.Load(); h != nil && m.cfg.Raft.State() == raft.Leader {
		return h
	}
	return new(Health)
}

// checkHealth probes the members, and waits until each has answered or timed out.
func (m *Manager) checkHealth(members []peer.Member, previous *Health) *Health {
	h := &Health{
		members: map[peer.Member]api.Health{}, paces: map[peer.Member]pace{},
		applied: m.cfg.Machine.Position().Index,
	}
	for _, member := range members {
		h.members[member] = api.Health{Silent: true, AppliedIndex: previous.members[member].AppliedIndex}
	}
	began, voters := time.Now(), m.Voters()
	clocks := map[peer.Member]clock.Time{} // wall clocks, taken back to the start of the round
	for reply := range m.Ask(m.node.life, members) {
		if reply.Err != nil {
			continue
		}
		member, report := reply.From, reply.Report
		m.node.state.noteProgress(member.ID, &peer.Progress{Process: report.Process, Term: report.Term, Index: report.AppliedIndex})
		if member == m.self { // a restarted leader reports too little until an entry commits
			report.AppliedIndex = h.applied
		}
		h.replies = append(h.replies, reply)
		h.paces[member] = previous.paces[member].after(m.node.cfg.Scale, began, h.applied, report.AppliedIndex)
		h.members[member] = api.Health{AppliedIndex: report.AppliedIndex, Behind: !h.paces[member].keepsUp, NoSpace: report.NoSpace}
		if report.NoSpace && slices.Contains(voters, member) && (!h.NoSpace || int(report.Spared) < h.Spared) {
			h.NoSpace, h.Spared = true, int(report.Spared)
		}
		clocks[member] = clock.Time(report.Wall).Add(-reply.Received.Sub(began))
	}
	sorted := slices.Sorted(maps.Values(clocks))
	for member, health := range h.members {
		health.Lag = h.applied - min(h.applied, health.AppliedIndex)
		if !health.Silent {
			median := sorted[(len(sorted)-1)/2]
			health.ClockOffsetSeconds = (time.Duration(clocks[member]-median) * time.Microsecond).Seconds()
		}
		h.members[member] = health
	}
	return h
}

// A member has caught up once it takes at most catchUpDelay to apply what the leader has applied.
// It is behind again when that takes more than fallBehindDelay, or when it has been silent.
const (
	catchUpDelay    = time.Second
	fallBehindDelay = 5 * time.Second
)

// pace measures in time whether a member keeps up with the leader. A count of entries would
// mislead: a few entries may stand for a whole restored store, and in a quiet cluster even a
// stalled member lacks only a few.
//
// Only a report that falls short of the goal counts against the member. The time between reports is
// not its fault, because each round of probes waits for the members that are silent.
type pace struct {
	goal    uint64        // an index that the leader had applied
	set     time.Time     // when the goal was set
	late    time.Duration // from then until the last report that fell short of the goal
	keepsUp bool
}

// after returns the new pace, given the applied indexes of the leader and the member.
func (p pace) after(scale peer.Scale, now time.Time, leader, member uint64) pace {
	if p.set.IsZero() {
		p.goal, p.set = leader, now
	}
	if member < p.goal {
		p.late = now.Sub(p.set)
		p.keepsUp = p.keepsUp && p.late <= scale.Of(fallBehindDelay)
		return p
	}
	return pace{goal: leader, set: now, keepsUp: p.keepsUp || p.late <= scale.Of(catchUpDelay) || member >= leader}
}
