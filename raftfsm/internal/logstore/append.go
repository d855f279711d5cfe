package logstore

import (
	"math"
	"runtime"
	"time"

	"github.com/hashicorp/raft"
)

// asyncAppend is an append whose StoreLogs call returned before the entries were durable.
//
// hashicorp/raft v1.7.3 syncs a leader's entry before it sends it (raft.go:1266, 1281), so each
// write waits for two syncs in a row. The two may overlap as long as nothing relies on the
// leader's copy in the meantime (section 10.2.1 of Ongaro's dissertation). Two rules ensure that:
//
//   - The transport calls [Store.AwaitDurable] before it tells Raft that a follower has an entry.
//     Raft commits nothing without a follower unless the leader is the only voter, and in that
//     case [Store.MayReturnEarly] reports false.
//   - The next append, and any write of the term or the vote, waits for this one. A deposed
//     leader's log is therefore durable before it votes or follows another leader.
type asyncAppend struct {
	first uint64 // the index of its first entry
	done  chan struct{}
}

// StoreLog implements [raft.LogStore].
func (s *Store) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

// StoreLogs implements [raft.LogStore]. Calls must not overlap.
func (s *Store) StoreLogs(logs []*raft.Log) error {
	s.awaitAppend()
	if s.MayReturnEarly == nil || !s.MayReturnEarly(logs) {
		s.append(logs)
		return nil
	}
	a := &asyncAppend{first: logs[0].Index, done: make(chan struct{})}
	s.lastAsync.Store(a)
	go func() {
		defer close(a.done)
		s.append(logs)
	}()
	return nil
}

// AwaitDurable waits until the entries up to index that were passed to StoreLogs are on disk and
// covered by the high-water mark. If the append failed, it ends the calling goroutine, as every
// failed call of a [Store] does.
func (s *Store) AwaitDurable(index uint64) {
	if a := s.lastAsync.Load(); a != nil && a.first <= index {
		<-a.done
		if s.fatal.Err() != nil {
			runtime.Goexit()
		}
	}
}

// awaitAppend waits for the asynchronous append that is in flight, if there is one.
func (s *Store) awaitAppend() { s.AwaitDurable(math.MaxUint64) }

// append writes logs durably, and raises the high-water mark.
func (s *Store) append(logs []*raft.Log) {
	s.writing.Begin()
	defer s.writing.End()
	defer s.meters.Synced(time.Now())
	_ = s.must(func() error {
		stored := withChecksums(logs)
		for _, log := range stored {
			if log.Type == raft.LogCommand && len(log.Data) > largeEntry {
				if err := s.large.put(log, s.writing.Note); err != nil {
					return err
				}
				log.Data = nil
			}
		}
		if err := s.entries.StoreLogs(stored); err != nil || len(logs) == 0 {
			return err
		}
		return s.highWater.Raise(logs[len(logs)-1].Index)
	})
}

// Stalled returns how long the append in flight has gone without progress, or zero if there is none.
func (s *Store) Stalled() time.Duration { return s.writing.Stalled() }
