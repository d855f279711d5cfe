package raftfsm

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/internal/clock"
	"github.com/onceward/onceward/internal/fault"
)

const (
	clockInterval = 250 * time.Millisecond
	maxClockSkew  = 5 * time.Second // among the majority whose time counts
)

// termClock is the leader's source of stamps in one term.
//
// A clock that jumps forward expires keys early, and so repeats their effects.
// No single node's clock is therefore believed, the leader's included.
type termClock struct {
	term    uint64
	stamper *clock.Stamper // nil until a majority has agreed on the time
	trouble error          // with the last round
}

func (l *leaderLog) Now() (clock.Time, error) {
	c := l.clock.Load()
	switch {
	case l.raft.State() != raft.Leader:
		return 0, l.notLeader()
	case c == nil || c.term != l.raft.CurrentTerm():
		return 0, fault.Unavailable("%s has just been elected, and is asking its peers for the time", l.self.Name)
	case c.stamper == nil:
		return 0, fault.Unavailable("%s leads, but cannot tell the time: %w", l.self.Name, c.trouble)
	}
	_ = c.stamper.Advance(l.machine.Position().Clock) // it was a valid stamp when it was logged
	return c.stamper.Now(), nil
}

// agreeOnTime runs one round of probes for the time. If it fails in a term that
// has had a good one, stamps go on by the monotonic clock.
func (l *leaderLog) agreeOnTime() {
	next := termClock{term: l.raft.CurrentTerm()}
	if l.raft.State() != raft.Leader {
		return
	}
	if last := l.clock.Load(); last != nil && last.term == next.term {
		next.stamper = last.stamper
	}
	var now clock.Time
	if now, next.trouble = l.askTheTime(); next.trouble == nil {
		stamper := cmp.Or(next.stamper, new(clock.Stamper))
		if next.trouble = stamper.Advance(now); next.trouble == nil {
			next.stamper = stamper
		}
	}
	l.clock.Store(&next)
}

func (l *leaderLog) askTheTime() (clock.Time, error) {
	voters, began := l.voters(), time.Now()
	// Each reading is taken back to the start of the round, to compare them.
	// That errs early by the trip here, and early is the safe side.
	var readings []clock.Time
	for reply := range l.ask(l.node.life, voters) {
		if reply.Err != nil {
			continue
		}
		readings = append(readings, clock.Time(reply.Report.Wall).Add(-reply.Received.Sub(began)))
		if agreed, ok := agreedTime(readings, majority(len(voters))); ok {
			return agreed.Add(time.Since(began)), nil
		}
	}
	return 0, fmt.Errorf("%d of %d voters answer, and no %d of their clocks are within %s; check their time",
		len(readings), len(voters), majority(len(voters)), maxClockSkew)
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
