package logstore

import (
	"math"
	"runtime"
	"time"

	"github.com/hashicorp/raft"
)

// Raft syncs a leader's entry before it sends it, which puts two syncs in a row.
// They can overlap, provided that nothing counts on the leader's copy meanwhile
// (section 10.2.1 of Ongaro's dissertation). So StoreLogs may return early, and:
//
//   - Raft hears that a follower has an entry only after [Store.AwaitDurable]. It
//     commits nothing without a follower, unless the leader is the only voter.
//   - Every other write waits for the append. That includes the next term's, so a
//     deposed leader's log is durable before it votes or follows.

// appending is an append that has returned before it is durable.
type appending struct {
	first uint64
	done  chan struct{}
}

// StoreLog implements [raft.LogStore].
func (s *Store) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

// StoreLogs implements [raft.LogStore]. Calls must not overlap.
func (s *Store) StoreLogs(logs []*raft.Log) error {
	s.settle()
	if s.MayReturnEarly == nil || !s.MayReturnEarly(logs) {
		s.append(logs)
		return nil
	}
	a := &appending{first: logs[0].Index, done: make(chan struct{})}
	s.appending.Store(a)
	go func() {
		defer close(a.done)
		s.append(logs)
	}()
	return nil
}

// AwaitDurable returns once the entries up to index that were given to StoreLogs
// are on disk and the high-water mark covers them. Like any call, it does not
// return if that fails.
func (s *Store) AwaitDurable(index uint64) {
	if a := s.appending.Load(); a != nil && a.first <= index {
		if <-a.done; s.fatal.Err() != nil {
			runtime.Goexit()
		}
	}
}

func (s *Store) settle() { s.AwaitDurable(math.MaxUint64) }

func (s *Store) append(logs []*raft.Log) {
	s.noteProgress()
	defer s.writing.Store(nil)
	defer s.meters.Synced(time.Now())
	_ = s.must(func() error {
		stored := withChecksums(logs)
		for _, log := range stored {
			if log.Type == raft.LogCommand && len(log.Data) > largeEntry {
				if err := s.large.put(log, s.noteProgress); err != nil {
					return err
				}
				log.Data = nil
			}
		}
		if err := s.entries.StoreLogs(stored); err != nil || len(logs) == 0 {
			return err
		}
		return s.mark.Raise(logs[len(logs)-1].Index)
	})
}

func (s *Store) noteProgress() {
	s.writing.Store(new(time.Now()))
	if s.BeforeWrite != nil {
		s.BeforeWrite()
	}
}

// Stalled returns for how long an append has made no progress.
func (s *Store) Stalled() time.Duration {
	if began := s.writing.Load(); began != nil {
		return time.Since(*began)
	}
	return 0
}
