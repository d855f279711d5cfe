// Package logstore stores a node's Raft log, current term and vote. The term and the vote are in
// Bolt, through raft-boltdb. The entries are either in the same file or in a Pebble database.
//
// Every write is synced. Everything is read back with a checksum, and a log that has lost synced
// entries is refused, because a node that forgets entries or votes can undo a committed write.
// No I/O error ever reaches Raft, which would panic: see [Store].
package logstore

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync/atomic"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/metrics"
)

// Store is a [raft.LogStore] and a [raft.StableStore].
//
// Any failure sets the node's fatal error, and the failed call does not return: it ends the calling
// goroutine with [runtime.Goexit]. Given an error, hashicorp/raft v1.7.3 would panic if it was
// writing its term (raft.go:2144) or reading a committed entry (raft.go:1329). Raft can still shut
// down afterwards, because its goroutines report their end in a deferred call (state.go:148).
type Store struct {
	// MayReturnEarly, if set, reports whether StoreLogs may return before these entries are
	// durable, so that Raft sends them while they are synced. See [Store.AwaitDurable].
	MayReturnEarly func([]*raft.Log) bool

	bolt      boltFile
	entries   entryLog
	large     largeEntries
	highWater *disk.HighWater
	fatal     *disk.Fatal
	meters    *metrics.Meters
	lastAsync atomic.Pointer[asyncAppend] // the last append that returned early; it may have finished
	writing   disk.Progress               // of the append in flight

	// deleting serialises DeleteRange. Otherwise a deletion of the head could remove the entry
	// that a concurrent deletion of the tail lowers the high-water mark to.
	deleting disk.Mutex
}

// entryLog is the database that holds the entries. Each of its writes is synced.
type entryLog interface {
	FirstIndex() (uint64, error)
	LastIndex() (uint64, error)
	GetLog(index uint64, log *raft.Log) error
	StoreLogs(logs []*raft.Log) error
	DeleteRange(from, to uint64) error
	Close() error
	scrub(ctx context.Context, first uint64) error
}

// Close waits for any append in flight, and closes the files.
func (s *Store) Close() error {
	if a := s.lastAsync.Load(); a != nil {
		<-a.done
	}
	return errors.Join(s.entries.Close(), s.bolt.Close(), s.highWater.Close())
}

// must calls f, and returns its error only if that is nil or means "not found". After any other
// error, or a panic, it sets the fatal error and ends the calling goroutine.
func (s *Store) must(f func() error) error {
	err := func() (err error) {
		// Bolt maps its file into memory, so a read error arrives as a memory fault. bbolt v1.4.3
		// also panics when it finds a damaged page (internal/common/page.go:82).
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
		defer s.fatal.Recover(&err)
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
	s.awaitAppend()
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
		if log.Type == raft.LogCommand && len(log.Data) == 0 { // only a large command is stored without data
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
		var kept uint64 // the last entry before the range, if there is one
		if from > first {
			kept = from - 1
		}
		if err := s.highWater.Lower(kept, to); err != nil {
			return err
		}
		if err := s.entries.DeleteRange(max(from, first), to); err != nil {
			return err
		}
		if from <= first {
			from = 0 // also remove earlier files that a crash has orphaned
		}
		return s.large.remove(from, to)
	})
}

// Set implements [raft.StableStore].
func (s *Store) Set(key, value []byte) error {
	s.awaitAppend()
	return s.must(func() error { return s.bolt.Set(key, withChecksum(key, value)) })
}

// Get implements [raft.StableStore].
func (s *Store) Get(key []byte) (value []byte, err error) {
	err = s.must(func() error {
		value, err = s.bolt.Get(key)
		if err == nil {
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

// Align makes log agree with a snapshot that ends at index and term. If the log has the snapshot's
// last entry, it agrees already. Otherwise Align works around two faults of hashicorp/raft v1.7.3.
//
// First, Raft leaves a follower's trailing entries in place when it installs a snapshot
// (raft.go:1946). Some may never have been committed, and if that node later leads, it can send
// them to others as if they had been. So Align deletes every entry before index.
//
// Second, Raft checks an append against the preceding entry, and unless that is its very last, it
// looks for it only in the log (raft.go:1484). With no entry at the snapshot's index, it refuses a
// repeated append, and the leader sends the snapshot again, without end. So Align stores a no-op
// at index. The no-op is never applied, since the snapshot covers it, and never sent, since
// sending it would need the entry before it.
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
