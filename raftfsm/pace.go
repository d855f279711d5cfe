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
type pace struct {
	goal    uint64    // what the leader had applied
	set     time.Time // and when
	keepsUp bool
}

// after returns the pace once the member has reported what it has applied.
func (p pace) after(now time.Time, leader, member uint64) pace {
	if p.set.IsZero() {
		p.goal, p.set = leader, now
	}
	delay := now.Sub(p.set)
	p.keepsUp = p.keepsUp && delay <= fallBehindDelay
	if member < p.goal {
		return p
	}
	return pace{leader, now, p.keepsUp || delay <= catchUpDelay || member >= leader}
}
