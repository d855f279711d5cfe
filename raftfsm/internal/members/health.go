package raftfsm

import "time"

// A member has caught up once it applies what the leader had within catchUpDelay. It is
// behind again when that takes over fallBehindDelay, or when it has been silent.
const (
	catchUpDelay    = time.Second
	fallBehindDelay = 5 * time.Second
)

// pace tells whether a member keeps up with the leader. A count of entries would not:
// a few may be a whole store, and on a quiet one a stalled member lacks only a few.
//
// Only a report that falls short counts against it, since the time between reports is not
// its doing: a round of probes waits for the members that are silent.
type pace struct {
	goal    uint64        // what the leader had applied
	set     time.Time     // and when
	late    time.Duration // from then until the last report that fell short
	keepsUp bool
}

// after returns the pace once the member has reported what it has applied.
func (p pace) after(now time.Time, leader, member uint64) pace {
	if p.set.IsZero() {
		p.goal, p.set = leader, now
	}
	if member < p.goal {
		p.late = now.Sub(p.set)
		p.keepsUp = p.keepsUp && p.late <= fallBehindDelay
		return p
	}
	return pace{goal: leader, set: now, keepsUp: p.keepsUp || p.late <= catchUpDelay || member >= leader}
}
