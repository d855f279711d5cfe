package raftfsm

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/raftfsm/internal/peer"
)

const rosterInterval = 250 * time.Millisecond

// roster is what this node has learnt of the members.
type roster struct {
	// Only tendMembers uses these.
	wasLeader  peer.Member
	wasTerm    uint64
	wasFailure string

	survey atomic.Pointer[survey] // nil unless this node leads
}

// survey is what the members said in one round of probes.
type survey struct {
	health  map[peer.Member]api.Health
	paces   map[peer.Member]pace // of those that answered
	replies []peer.Reply         // likewise
	applied uint64               // by the leader, when it asked
	noSpace bool                 // on a voter that answered
}

// tendMembers has the leader survey the members. It replaces those that have lost
// their disks, and gives a vote to those that have caught up.
func (r *replica) tendMembers() {
	r.noteLeader()
	r.upgradeDir()
	r.membersChanged()
	r.stopIfSecondStore()
	r.node.network.SetSelf(r.node.hello())
	if r.raft.State() != raft.Leader {
		r.prober.Keep(nil)
		r.roster.survey.Store(nil)
		return
	}
	members := r.members()
	r.prober.Keep(members)
	last := r.roster.survey.Load()
	next := r.survey(members, cmp.Or(last, new(survey)))
	r.roster.survey.Store(next)
	r.leaderLog.raiseVersion(next.replies)

	for _, m := range members {
		err := r.tend(m, last, next)
		if err != nil && err.Error() != r.roster.wasFailure && r.node.life.Err() == nil {
			r.roster.wasFailure = err.Error()
			r.node.opts.Logger.Warn("a change of members failed, and will be tried again", "member", m.Name, "error", err)
		}
	}
}

// tend makes the change that a member calls for, if any. One that is being replaced
// keeps its vote for as long as it answers and its replacement has none.
func (r *replica) tend(m peer.Member, last, now *survey) error {
	named, voters, health := r.named(m.Name), r.voters(), now.health[m]
	if len(named) == 0 {
		return nil
	}
	switch newest := named[len(named)-1]; {
	case m != newest && (health.Silent || slices.Contains(voters, newest) || !slices.Contains(voters, m)):
		return r.alter(r.node.life, func() error { return r.retireReplaced(m) })
	case m != newest:
	case health.Silent:
		return r.replaceIfNew(m)
	case !slices.Contains(voters, m) && last != nil && health.AppliedIndex >= last.applied && now.fitToVote(m, voters):
		return r.alter(r.node.life, func() error { return r.promote(m) })
	}
	return nil
}

// fitToVote reports whether m's vote would do no harm: a voter's full disk refuses new
// keys for all, and its clock may be needed to tell the time.
func (s *survey) fitToVote(m peer.Member, voters []peer.Member) bool {
	return !s.health[m].NoSpace && slices.ContainsFunc(voters, func(v peer.Member) bool {
		return !s.health[v].Silent && math.Abs(s.health[v].ClockOffsetSeconds-s.health[m].ClockOffsetSeconds) < maxClockOffset.Seconds()
	})
}

func (r *replica) survey(members []peer.Member, last *survey) *survey {
	s := &survey{
		health: map[peer.Member]api.Health{}, paces: map[peer.Member]pace{},
		applied: r.machine.Position().Index,
	}
	for _, m := range members {
		s.health[m] = api.Health{Silent: true, AppliedIndex: last.health[m].AppliedIndex}
	}
	began, voters, clocks := time.Now(), r.voters(), map[peer.Member]clock.Time{}
	for reply := range r.ask(r.node.life, members) {
		if m, report := reply.From, reply.Report; reply.Err == nil {
			r.node.memory.see(m.ID, &peer.Sighting{Process: report.Process, Term: report.Term, Index: report.AppliedIndex})
			if m == r.self { // after a restart it reports less, until an entry commits
				report.AppliedIndex = s.applied
			}
			s.paces[m], s.replies = last.paces[m].after(began, s.applied, report.AppliedIndex), append(s.replies, reply)
			s.health[m] = api.Health{AppliedIndex: report.AppliedIndex, Behind: !s.paces[m].keepsUp, NoSpace: report.NoSpace}
			s.noSpace = s.noSpace || report.NoSpace && slices.Contains(voters, m)
			clocks[m] = clock.Time(report.Wall).Add(-reply.Received.Sub(began))
		}
	}
	sorted := slices.Sorted(maps.Values(clocks))
	for m, health := range s.health {
		health.Lag = s.applied - min(s.applied, health.AppliedIndex)
		if !health.Silent {
			health.ClockOffsetSeconds = (time.Duration(clocks[m]-sorted[(len(sorted)-1)/2]) * time.Microsecond).Seconds()
		}
		s.health[m] = health
	}
	return s
}

// replaceIfNew admits the node at a member's address, if it has another id. Only that
// address is believed, so a stray node that takes the name elsewhere evicts nobody.
func (r *replica) replaceIfNew(old peer.Member) error {
	assigned := r.assigned(old)
	hello, _ := r.node.network.Identify(r.node.life, old.Name)
	if hello.GetClusterId() != r.cluster || hello.NodeId == old.ID {
		return nil
	}
	return r.alter(r.node.life, func() error {
		if !slices.Contains(r.named(old.Name), old) || r.assigned(peer.Member{Name: old.Name}) != assigned {
			return nil // an operator has removed or moved it meanwhile
		}
		return r.admit(peer.Member{ID: hello.NodeId, Name: old.Name}, assigned)
	})
}

func (r *replica) noteLeader() {
	leader, term := r.leader(), r.raft.CurrentTerm()
	switch {
	case leader == peer.Member{}:
	case leader == r.roster.wasLeader && term == r.roster.wasTerm: // so one that handed over has had a round to reply
		r.forwarder.keepOnly(leader)
	default:
		r.node.opts.Logger.Info("the cluster has a leader", "leader", leader.Name, "term", term)
		if r.roster.wasTerm != 0 && term != r.roster.wasTerm {
			r.node.meters.LeaderChanged()
		}
		r.roster.wasTerm = term
	}
	r.roster.wasLeader = leader
}
