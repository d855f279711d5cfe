package raftfsm

import (
	"errors"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/driver"
	"github.com/onceward/onceward/internal/proto/fault"
)

// leaderLog is Raft as a [driver.Log]. It works only while this node leads.
type leaderLog struct {
	*replica
	start    atomic.Pointer[termStart]
	quickest atomic.Pointer[quorum]

	// provenTerm is the term of an entry that this node proposed and applied.
	// It has then applied all that was committed before. Asking Raft for its
	// state and then for its term would race with stepping down.
	provenTerm atomic.Uint64
}

func (r *replica) notLeader() error { return fault.Unavailable("%s is not the leader", r.self.Name) }

// await waits for an entry to commit, and turns Raft's error into the contract's.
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

// NoSpace counts every voter's disk. One that filled would stop, and leave the others,
// which hold the same records, with no room either and nobody to spare.
func (l *leaderLog) NoSpace() bool {
	health := l.members.Health()
	return health != nil && health.NoSpace || l.node.space.Read().Low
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
