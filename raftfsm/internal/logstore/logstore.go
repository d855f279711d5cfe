// Package logstore is Raft's log, term and vote, behind the guards that Raft needs
// and does not have. The term and vote are in raft-boltdb, and the entries either
// there or in Pebble. Every write is synced.
package logstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/metrics"
)

// Store is a [raft.LogStore] and a [raft.StableStore].
//
// Its first error trips the latch. Raft panics if it cannot write its term or
// read a committed entry, so a failed call does not return: it ends the calling
// goroutine with [runtime.Goexit], which Raft's shutdown tolerates.
type Store struct {
	BeforeWrite func() // called before each step of an append, so that a test can slow the disk

	// MayReturnEarly, if set, picks the appends whose sync overlaps their sending.
	MayReturnEarly func([]*raft.Log) bool

	bolt      *raftboltdb.BoltStore
	entries   entryLog
	large     largeEntries
	mark      *disk.HighWater
	fatal     *disk.Fatal
	meters    *metrics.Meters
	deleting  sync.Mutex                // or one end's deletion could take the entry that the other's leaves the mark at
	appending atomic.Pointer[appending] // the last that returned early
	writing   atomic.Pointer[time.Time] // when the append under way last made progress
}

// entryLog is where the entries are. Each call that writes is synced.
type entryLog interface {
	FirstIndex() (uint64, error)
	LastIndex() (uint64, error)
	GetLog(index uint64, log *raft.Log) error
	StoreLogs(logs []*raft.Log) error
	DeleteRange(from, to uint64) error
	Close() error
}

// Close closes the files.
func (s *Store) Close() error {
	if a := s.appending.Load(); a != nil {
		<-a.done
	}
	return errors.Join(s.entries.Close(), s.bolt.Close(), s.mark.Close())
}

// must runs f. It returns only nil, or that something was not found.
func (s *Store) must(f func() error) error {
	err := func() (err error) {
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true)) // a read error, in mapped memory
		defer s.fatal.Recover(&err)                              // Bolt panics on a damaged page
		return f()
	}()
	if err == nil || errors.Is(err, raft.ErrLogNotFound) || errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return err
	}
	_ = s.fatal.Set(fmt.Errorf("the Raft log: %w", err))
	runtime.Goexit()
	return nil
}

// FirstIndex implements [raft.LogStore].
func (s *Store) FirstIndex() (index uint64, err error) {
	err = s.must(func() error { index, err = s.entries.FirstIndex(); return err })
	return index, err
}

// LastIndex implements [raft.LogStore].
func (s *Store) LastIndex() (index uint64, err error) {
	s.settle()
	err = s.must(func() error { index, err = s.entries.LastIndex(); return err })
	return index, err
}

// GetLog implements [raft.LogStore].
func (s *Store) GetLog(index uint64, log *raft.Log) error {
	s.AwaitDurable(index)
	return s.must(func() error {
		s.large.removal.RLock()
		defer s.large.removal.RUnlock()
		if err := s.entries.GetLog(index, log); err != nil {
			return err
		}
		if log.Type == raft.LogCommand && len(log.Data) == 0 { // no command is empty
			if err := s.large.get(log); err != nil {
				return err
			}
		}
		return verifyEntry(index, log)
	})
}

// DeleteRange implements [raft.LogStore].
func (s *Store) DeleteRange(from, to uint64) error {
	s.AwaitDurable(to)
	s.deleting.Lock()
	defer s.deleting.Unlock()
	return s.must(func() error {
		first, err := s.entries.FirstIndex()
		if err != nil || first == 0 || to < first {
			return err
		}
		var kept uint64
		if from > first {
			kept = from - 1
		}
		if err := s.mark.Forget(kept, to); err != nil {
			return err
		}
		if err := s.entries.DeleteRange(max(from, first), to); err != nil {
			return err
		}
		if from <= first {
			from = 0 // with any file that a crash has left
		}
		return s.large.remove(from, to)
	})
}

// Set implements [raft.StableStore].
func (s *Store) Set(key, value []byte) error {
	s.settle()
	return s.must(func() error { return s.bolt.Set(key, withChecksum(key, value)) })
}

// Get implements [raft.StableStore].
func (s *Store) Get(key []byte) (value []byte, err error) {
	err = s.must(func() error {
		if value, err = s.bolt.Get(key); err == nil {
			value, err = verifyValue(key, value)
		}
		return err
	})
	return value, err
}

// SetUint64 implements [raft.StableStore].
func (s *Store) SetUint64(key []byte, value uint64) error {
	return s.Set(key, binary.BigEndian.AppendUint64(nil, value))
}

// GetUint64 implements [raft.StableStore].
func (s *Store) GetUint64(key []byte) (uint64, error) {
	value, err := s.Get(key)
	if err != nil {
		return 0, err
	}
	return binary.BigEndian.Uint64(value), nil
}

// Align makes log agree with a snapshot that ends at index and term.
//
// Raft leaves a follower's old entries in place when it installs a snapshot.
// Some may never have been committed, and if that node later leads, it can
// send them to others as if they were. So unless the log leads up to the
// snapshot, all of it up to there goes.
//
// Raft also checks an append against the entry before it, and looks for that
// only in the log. Without one at the snapshot's index, a repeated append is
// refused and the snapshot sent again, without end. A no-op stands in for it.
// That is never applied, nor sent, as nothing precedes it.
func Align(log raft.LogStore, index, term uint64) error {
	var entry raft.Log
	if err := log.GetLog(index, &entry); err == nil && entry.Term == term {
		return nil
	}
	if err := log.DeleteRange(0, index-1); err != nil {
		return err
	}
	return log.StoreLog(&raft.Log{Index: index, Term: term, Type: raft.LogNoop})
}
