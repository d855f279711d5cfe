// Package logstore is Raft's log, term and vote, in raft-boltdb, behind the
// guards that Raft needs and does not have. Every write is synced.
package logstore

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/onceward/onceward/internal/durable"
	"github.com/onceward/onceward/internal/fault"
)

const (
	// deleteChunk is how many entries one transaction truncates. Bolt deletes
	// them one by one, and blocks appends meanwhile.
	deleteChunk = 256

	lockTimeout = time.Second // by default Bolt waits for its file lock for ever
	ownerKey    = "OncewardNodeID"
	remedy      = "empty the directory, and the node joins as a new member"
)

// Store is a [raft.LogStore] and a [raft.StableStore].
//
// Its first error trips the latch. Raft panics if it cannot write its term or
// read a committed entry, so a failed call does not return: it ends the calling
// goroutine with [runtime.Goexit], which Raft's shutdown tolerates.
type Store struct {
	BeforeWrite func() // called before each step of an append, so that a test can slow the disk

	bolt    *raftboltdb.BoltStore
	large   largeEntries
	latch   *fault.Latch
	writing atomic.Pointer[time.Time] // when the append under way last made progress
}

// Create makes an empty store at path, for the node with that id. Call it, and
// Open, under the latch's guard.
func Create(path, nodeID string, latch *fault.Latch) (*Store, error) {
	if err := errors.Join(os.RemoveAll(path), os.RemoveAll(path+largeSuffix)); err != nil {
		return nil, err
	}
	s, err := open(path, latch)
	if err != nil {
		return nil, fmt.Errorf("create the Raft log %s: %w", path, err)
	}
	return s, s.Set([]byte(ownerKey), []byte(nodeID))
}

// Open opens the store that was created for the node. With any other, the node
// would have forgotten its votes, and could help to undo a committed entry.
func Open(path, nodeID string, latch *fault.Latch) (s *Store, err error) {
	if err = verifyFile(path); err == nil {
		s, err = open(path, latch)
	}
	if err == nil {
		if owner, _ := s.Get([]byte(ownerKey)); string(owner) == nodeID {
			return s, nil
		}
		err = errors.Join(errors.New("it is not this node's"), s.Close())
	}
	return nil, fmt.Errorf("open the Raft log %s: %w; %s", path, err, remedy)
}

func open(path string, latch *fault.Latch) (*Store, error) {
	if err := durable.MkdirAll(vfs.Default, path+largeSuffix); err != nil {
		return nil, err
	}
	bolt, err := raftboltdb.New(raftboltdb.Options{
		Path:                    path,
		MsgpackUseNewTimeFormat: true,
		BoltOptions: &bbolt.Options{
			Timeout:        lockTimeout,
			NoFreelistSync: true, // the list is rebuilt on opening
			FreelistType:   bbolt.FreelistMapType,
		},
	})
	return &Store{bolt: bolt, large: largeEntries{dir: path + largeSuffix}, latch: latch}, err
}

// Close closes the file.
func (s *Store) Close() error { return s.bolt.Close() }

// Stalled returns for how long an append has made no progress.
func (s *Store) Stalled() time.Duration {
	if began := s.writing.Load(); began != nil {
		return time.Since(*began)
	}
	return 0
}

// must runs f. It returns only nil, or that something was not found.
func (s *Store) must(f func() error) error {
	err := func() (err error) {
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true)) // a read error, in mapped memory
		defer s.latch.Recover(&err)                              // Bolt panics on a damaged page
		return f()
	}()
	if err == nil || errors.Is(err, raft.ErrLogNotFound) || errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return err
	}
	_ = s.latch.Trip(fmt.Errorf("the Raft log: %w", err))
	runtime.Goexit()
	return nil
}

// FirstIndex implements [raft.LogStore].
func (s *Store) FirstIndex() (index uint64, err error) {
	err = s.must(func() error { index, err = s.bolt.FirstIndex(); return err })
	return index, err
}

// LastIndex implements [raft.LogStore].
func (s *Store) LastIndex() (index uint64, err error) {
	err = s.must(func() error { index, err = s.bolt.LastIndex(); return err })
	return index, err
}

// GetLog implements [raft.LogStore].
func (s *Store) GetLog(index uint64, log *raft.Log) error {
	return s.must(func() error {
		s.large.removal.RLock()
		defer s.large.removal.RUnlock()
		if err := s.bolt.GetLog(index, log); err != nil {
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

// StoreLog implements [raft.LogStore].
func (s *Store) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

// StoreLogs implements [raft.LogStore].
func (s *Store) StoreLogs(logs []*raft.Log) error {
	s.noteProgress()
	defer s.writing.Store(nil)
	return s.must(func() error {
		stored := withChecksums(logs)
		for _, log := range stored {
			if log.Type == raft.LogCommand && len(log.Data) > largeEntry {
				if err := s.large.put(log, s.noteProgress); err != nil {
					return err
				}
				log.Data = nil
			}
		}
		return s.bolt.StoreLogs(stored)
	})
}

func (s *Store) noteProgress() {
	s.writing.Store(new(time.Now()))
	if s.BeforeWrite != nil {
		s.BeforeWrite()
	}
}

// DeleteRange implements [raft.LogStore]. It deletes the head of the log in
// chunks. A tail goes at once, since a crash between chunks would leave a gap.
func (s *Store) DeleteRange(from, to uint64) error {
	return s.must(func() error {
		first, err := s.bolt.FirstIndex()
		if err != nil || first == 0 {
			return err
		}
		last, err := s.bolt.LastIndex()
		chunk := uint64(deleteChunk)
		if to >= last {
			chunk = to + 1
		}
		for next := max(from, first); err == nil && next <= to; next += chunk {
			err = s.bolt.DeleteRange(next, min(next+chunk-1, to))
		}
		if err != nil {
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
	return s.must(func() error { return s.bolt.Set(key, value) })
}

// Get implements [raft.StableStore].
func (s *Store) Get(key []byte) (value []byte, err error) {
	err = s.must(func() error { value, err = s.bolt.Get(key); return err })
	return value, err
}

// SetUint64 implements [raft.StableStore].
func (s *Store) SetUint64(key []byte, value uint64) error {
	return s.must(func() error { return s.bolt.SetUint64(key, value) })
}

// GetUint64 implements [raft.StableStore].
func (s *Store) GetUint64(key []byte) (value uint64, err error) {
	err = s.must(func() error { value, err = s.bolt.GetUint64(key); return err })
	return value, err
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
