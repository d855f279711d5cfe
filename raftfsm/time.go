package raftfsm

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/raftfsm/internal/members"
	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// The leader's clock is the store's. It sends the time with each probe, and the other
// nodes set their clocks by that, so that any of them can go on from there. Wall clocks
// count only when the cluster is new, or every machine has been rebooted.

const maxClockSkew = 5 * time.Second // among the majority whose wall clocks count

func (l *leaderLog) Now() (clock.Time, error) {
	if _, err := l.begunTerm(); err != nil {
		return 0, err
	}
	return l.node.clock.Advance(l.machine.Position().Clock), nil
}

// nextProbe tells the time, if this node leads.
func (l *leaderLog) nextProbe() *peer.Probe {
	term, err := l.begunTerm()
	if err != nil {
		return new(peer.Probe)
	}
	return &peer.Probe{Term: term, Time: int64(l.node.clock.Read().Now)}
}

// followTime sets this node's clock by a probe from the current leader. The probe may have
// been held up, so its time was true at some moment between sentAfter and now.
func (r *replica) followTime(probe *peer.Probe, sentAfter time.Time) {
	sent := clock.Time(probe.Time)
	if sent <= 0 || sent.Check() != nil || probe.Term < r.raft.CurrentTerm() {
		return
	}
	if !sentAfter.IsZero() {
		r.node.clock.Limit(sent, sentAfter)
	}
	r.node.clock.Advance(sent)
}

// askTheTime returns the time that a new leader goes on from, as of began, and the replies that it took.
//
// Once a majority has answered, the earliest time that any of them has measured will do,
// since early is the safe side. If none has measured it, every member is waited for.
func (l *leaderLog) askTheTime(began time.Time) (clock.Time, []peer.Reply, error) {
	voters := l.members.Voters()
	needed, knows := members.Majority(len(voters)), l.node.clock.Read().Measured
	var replies []peer.Reply
	var measured, walls, guesses []clock.Time
	for reply := range l.members.Ask(l.node.life, l.members.All()) {
		if reply.Err != nil {
			continue
		}
		replies = append(replies, reply)
		// Each reading is taken back to the start of the round, to compare them. That errs
		// early, by the trip here. A leader that knows the time itself cannot end up ahead, so
		// it spares the store that loss.
		report, trip := reply.Report, reply.Received.Sub(began)
		if t := clock.Time(report.Time); t != 0 && knows {
			measured = append(measured, t)
		} else if t != 0 {
			measured = append(measured, t.Add(-trip))
		}
		if slices.Contains(voters, reply.From) {
			walls = append(walls, clock.Time(report.Wall).Add(-trip))
			guesses = append(guesses, clock.Time(cmp.Or(report.Guess, report.Wall)).Add(-trip))
		}
		if len(measured) > 0 && len(walls) >= needed {
			return slices.Min(measured), replies, nil
		}
	}
	guess, ok := agreedGuess(walls, guesses, needed)
	if !ok {
		return 0, nil, fmt.Errorf("%d of %d voters answer, and no %d of their clocks are within %s; check their time",
			len(walls), len(voters), needed, maxClockSkew)
	}
	return guess, replies, guess.Check()
}

// agreedGuess returns the time after a reboot. Guesses can differ though the wall clocks are
// all right, if those were last seen wrong. Such a guess is early, so it is safe to take.
func agreedGuess(walls, guesses []clock.Time, quorum int) (clock.Time, bool) {
	if agreed, ok := agreedTime(guesses, quorum); ok {
		return agreed, true
	}
	if _, ok := agreedTime(walls, quorum); !ok {
		return 0, false
	}
	return guesses[len(guesses)-quorum], true
}

// agreedTime returns the latest time that quorum readings have reached, while
// being within maxClockSkew of each other. It sorts readings.
func agreedTime(readings []clock.Time, quorum int) (clock.Time, bool) {
	slices.Sort(readings)
	for low := len(readings) - quorum; low >= 0; low-- {
		if readings[low+quorum-1] <= readings[low].Add(maxClockSkew) {
			return readings[low], true
		}
	}
	return 0, false
}
