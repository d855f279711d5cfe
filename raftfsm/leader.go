package raftfsm

import (
	"errors"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/driver"
	"github.com/onceward/onceward/internal/proto/fault"
)

// leaderLog is Raft as the [driver.Log] that the engine's pipeline writes to. It works only while
// this node leads. Its other methods are in confirm.go, term.go, time.go and version.go.
type leaderLog struct {
	*replica
	start    atomic.Pointer[termStart]
	quickest atomic.Pointer[quorum]

	// provenTerm is the term of the last entry that this node both proposed and applied. That
	// proves that it led in that term, and has applied everything that committed earlier. Asking
	// Raft for its role and then for its term would not, because the node could step down in
	// between.
	provenTerm atomic.Uint64
}

func (r *replica) notLeader() error { return fault.Unavailable("%s is not the leader", r.self.Name) }

// await waits for an entry to commit, and turns Raft's error into one for the client. Only the
// errors that Raft gives before it appends the entry mean that it was not applied.
func (r *replica) await(entry raft.Future) error {
	err := r.wait(entry)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrLeadershipTransferInProgress):
		return r.notLeader()
	}
	return fault.Unknown("%s: %w", r.self.Name, err) // the entry may be in the log, and a later leader may commit it
}

// NoSpace reports whether any voter's disk is nearly full. A voter whose disk filled would stop.
// The others hold the same records, so they would soon be full too, with no voter to spare.
func (l *leaderLog) NoSpace() (low bool, spared int) {
	health, own := l.members.Health(), l.node.space.Read()
	switch {
	case health == nil || !health.NoSpace:
		return own.Low, own.Spared
	case own.Low:
		return true, min(own.Spared, health.Spared)
	}
	return true, health.Spared
}

func (l *leaderLog) Append(entry driver.Entry) ([][]api.Result, error) {
	l.proposals.Add(1)
	defer l.proposals.Add(-1)
	future := l.raft.Apply(entry.Encode(), 0)
	if err := l.await(future); err != nil {
		return nil, err
	}
	result, _ := future.Response().(applied)
	if result.err != nil {
		return nil, fault.Unknown("%w", result.err)
	}
	l.provenTerm.Store(result.term)
	return result.results, nil
}
