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

// The leader's clock is the store's clock. The leader sends its time with each probe, and the other
// nodes set their clocks by it, so that any of them can carry on from there. Wall clocks count only
// when the cluster is new, or when every machine has been rebooted.

// maxClockSkew is how closely a majority of the wall clocks must agree when they do count. Any
// two clocks that the health check accepts are this close.
const maxClockSkew = 2 * members.MaxClockOffset

// Now returns the store's time, which is never before that of the last applied entry.
func (l *leaderLog) Now() (clock.Time, error) {
	if _, err := l.begunTerm(); err != nil {
		return 0, err
	}
	return l.node.clock.Advance(l.machine.Position().Clock), nil
}

// nextProbe returns the probe to send, which carries the store's time if this node leads.
func (l *leaderLog) nextProbe() *peer.Probe {
	term, err := l.begunTerm()
	if err != nil {
		return new(peer.Probe)
	}
	now := l.node.clock.Read().Now
	l.noteTold(told{term, now})
	return &peer.Probe{Term: term, Time: int64(now)}
}

// told is a time that the leader of a term has put in a probe. A later term replaces it even with an
// earlier time, so a deposed leader whose clock jumped cannot pass that jump on.
type told struct {
	term uint64
	time clock.Time
}

func (t told) later(u told) told {
	if cmp.Or(cmp.Compare(t.term, u.term), cmp.Compare(t.time, u.time)) < 0 {
		return u
	}
	return t
}

// noteTold notes t, and returns the latest so far.
func (r *replica) noteTold(t told) told {
	r.toldMu.Lock()
	defer r.toldMu.Unlock()
	r.told = r.told.later(t)
	return r.told
}

// latestTold returns the latest time that the last leader has told these members. A lookup may be
// answered with a time that no entry has, but only after a majority has been told a later one. So a new
// leader that starts from here does not take the time back, even if one member's clock runs slow.
func latestTold(replies []peer.Reply) clock.Time {
	var latest told
	for _, reply := range replies {
		latest = latest.later(told{reply.Report.ToldTerm, clock.Time(reply.Report.ToldTime)})
	}
	return latest.time
}

// followTime sets this node's clock by a probe from the current leader. The probe may have been
// delayed, so we know only that its time was true at some moment between sentAfter and now.
func (r *replica) followTime(probe *peer.Probe, sentAfter time.Time) {
	sent := clock.Time(probe.Time)
	if sent <= 0 || sent.Check() != nil || probe.Term < r.raft.CurrentTerm() {
		return
	}
	if !sentAfter.IsZero() {
		r.node.clock.Limit(sent, sentAfter)
	}
	r.noteTold(told{probe.Term, sent})
	r.node.clock.Advance(sent)
}

// askTheTime returns the store's time at the moment began, for a new leader to carry on from. It
// also returns the replies that it used.
//
// A node has measured the time if its machine has stayed up since it last knew the time. Once a
// majority of the voters have answered, the earliest measured time will do, because a time that is
// early only delays an expiry. If no node has measured the time, askTheTime waits for every member,
// and then falls back on the voters' wall clocks.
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
		// To compare the readings, take each back to the start of the round. That errs early, by
		// the time that the probe took to arrive. A leader that has measured the time itself skips
		// the correction, since its own reading keeps the minimum from being ahead.
		report, trip := reply.Report, reply.Received.Sub(began)
		t := clock.Time(report.Time)
		if t != 0 && knows {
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

// agreedGuess returns the store's time after every machine has been rebooted. Each guess is a wall
// clock corrected by its last known gap from the store's time. So the guesses can disagree even
// though the wall clocks agree, if those clocks were wrong before the reboot. Such a guess is
// early, and therefore safe to take.
func agreedGuess(walls, guesses []clock.Time, quorum int) (clock.Time, bool) {
	if agreed, ok := agreedTime(guesses, quorum); ok {
		return agreed, true
	}
	if _, ok := agreedTime(walls, quorum); !ok {
		return 0, false
	}
	return guesses[len(guesses)-quorum], true
}

// agreedTime looks for the latest quorum of readings that lie within maxClockSkew of each other,
// and returns the earliest reading among them. It sorts readings.
func agreedTime(readings []clock.Time, quorum int) (clock.Time, bool) {
	slices.Sort(readings)
	for low := len(readings) - quorum; low >= 0; low-- {
		if readings[low+quorum-1] <= readings[low].Add(maxClockSkew) {
			return readings[low], true
		}
	}
	return 0, false
}
