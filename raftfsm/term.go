package raftfsm

import (
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/engine/driver"
	"github.com/onceward/onceward/internal/proto/fault"
)

// termInterval is how often a leader that could not begin its term tries again.
const termInterval = 250 * time.Millisecond

// termStart is the outcome of a leader's latest attempt to begin a term.
type termStart struct {
	term    uint64
	trouble error // nil if the term has begun
}

// begunTerm returns the term in which this node leads and takes calls, or an error that says why it
// does not take them.
func (l *leaderLog) begunTerm() (uint64, error) {
	start := l.start.Load()
	switch {
	case l.raft.State() != raft.Leader:
		return 0, l.notLeader()
	case start == nil || start.term != l.raft.CurrentTerm():
		return 0, fault.Unavailable("%s has just been elected, and is waiting for its peers", l.self.Name)
	case start.trouble != nil:
		return 0, fault.Unavailable("%s leads, but %w", l.self.Name, start.trouble)
	default:
		return start.term, nil
	}
}

// beginTerm prepares a newly elected leader to take calls. On any other node it does nothing.
func (l *leaderLog) beginTerm() {
	term := l.raft.CurrentTerm()
	if _, err := l.begunTerm(); err != nil && l.raft.State() == raft.Leader {
		l.start.Store(&termStart{term, l.appendFirst()})
	}
}

// appendFirst sets the clock, and logs the first entry of a term.
func (l *leaderLog) appendFirst() error {
	// Apply all earlier entries first, since they hold the store's version and time.
	if err := l.wait(l.raft.Barrier(0)); err != nil {
		return fmt.Errorf("has committed nothing: %w", err)
	}
	began := time.Now()
	then, replies, err := l.askTheTime(began)
	if err != nil {
		return fmt.Errorf("cannot tell the time: %w", err)
	}
	l.node.clock.Set(then, began)
	now := l.node.clock.Advance(max(l.machine.Position().Clock, latestTold(replies)))
	version := l.commonVersion(replies)
	if _, err := l.Append(driver.Entry{Version: version, Stamp: now, First: version >= driver.Version2}); err != nil {
		return fmt.Errorf("has committed nothing: %s", fault.From(err).Detail)
	}
	return nil
}
