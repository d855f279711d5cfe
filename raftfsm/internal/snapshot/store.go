// Package snapshot keeps Raft's snapshots as Pebble checkpoints. A checkpoint is made of hard
// links, so taking one is cheap however much is stored. It is turned into a stream of bytes only
// when a follower needs it.
//
// A snapshot is built under a temporary name, and renamed once it is durable. Only the newest is
// kept, and it is never replaced by an older one.
//
// A disk error while storing a snapshot sets the node's fatal error. hashicorp/raft v1.7.3 would
// only log the error and try again for ever (snapshot.go:83, raft.go:1906).
package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/disk/lsm"
)

// What a snapshot's directory holds.
const (
	metaFile      = "meta"
	checkpointDir = "db"
)

// Store is a [raft.SnapshotStore].
type Store struct {
	fs    vfs.FS
	dir   string
	fatal *disk.Fatal

	mu     disk.Mutex
	newest *Snapshot
}

// Snapshot is a snapshot that is complete and durable.
type Snapshot struct {
	*Meta
	store *Store
	id    string
	refs  int // one for each open Reader, and one while it is the newest; protected by store.mu
}

// Open opens the store in dir, and removes all but the newest snapshot.
func Open(fs vfs.FS, dir string, fatal *disk.Fatal) (*Store, error) {
	s := &Store{fs: fs, dir: dir, fatal: fatal}
	if err := disk.MkdirAll(fs, dir); err != nil {
		return nil, err
	}
	// A killed process may have renamed a snapshot without syncing the directory. Make the rename
	// durable now, because the log is about to be truncated up to that snapshot.
	if err := disk.SyncDir(fs, dir); err != nil {
		return nil, err
	}
	names, err := fs.List(dir)
	if err != nil {
		return nil, err
	}
	slices.Sort(names) // by index, which is zero-padded in the name
	for _, name := range slices.Backward(names) {
		switch {
		case !strings.HasPrefix(name, idPrefix): // not ours
		case s.newest == nil && !strings.HasSuffix(name, disk.TempSuffix):
			s.newest, err = s.load(name)
		default:
			err = fs.RemoveAll(fs.PathJoin(dir, name))
		}
		if err != nil {
			return nil, fmt.Errorf("snapshot %s: %w", fs.PathJoin(dir, name), err)
		}
	}
	return s, nil
}

func (s *Store) load(id string) (*Snapshot, error) {
	f, err := s.fs.Open(s.fs.PathJoin(s.dir, id, metaFile))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	meta := new(Meta)
	if err := readMessage(f, meta); err != nil {
		return nil, err
	}
	return &Snapshot{Meta: meta, store: s, id: id, refs: 1}, checkManifest(meta.Manifest)
}

// Newest returns the newest snapshot, or nil. While Raft is running, a newer one may replace it and
// delete its files at any time; use [Store.Open] to keep them.
func (s *Store) Newest() *Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.newest
}

// Stored returns the ids of all the snapshots that have files, even if they are unfinished or replaced.
func (s *Store) Stored() (ids []string, _ error) {
	names, err := s.fs.List(s.dir)
	for _, name := range names {
		if strings.HasPrefix(name, idPrefix) {
			ids = append(ids, strings.TrimSuffix(name, disk.TempSuffix))
		}
	}
	return ids, s.stopOn(err)
}

// List implements [raft.SnapshotStore].
func (s *Store) List() ([]*raft.SnapshotMeta, error) {
	if newest := s.Newest(); newest != nil {
		return []*raft.SnapshotMeta{newest.raftMeta()}, nil
	}
	return nil, nil
}

// Open implements [raft.SnapshotStore]. The reader is a [*Reader].
func (s *Store) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.newest == nil || s.newest.id != id {
		return nil, nil, fmt.Errorf("snapshot %s has been replaced", id)
	}
	s.newest.refs++
	return s.newest.raftMeta(), &Reader{Snapshot: s.newest}, nil
}

// stopOn sets the fatal error if err is not nil. Pass it only errors of the local disk, so that a
// bad stream from a peer cannot stop the node.
func (s *Store) stopOn(err error) error {
	if err == nil {
		return nil
	}
	return s.fatal.Set(fmt.Errorf("store a snapshot in %s: %w", s.dir, err))
}

// commit makes the snapshot in the directory temp the newest.
func (s *Store) commit(temp, id string, meta *Meta) error {
	var encoded bytes.Buffer
	if err := writeMessage(&encoded, meta); err != nil {
		return err
	}
	if err := disk.Replace(s.fs, s.fs.PathJoin(temp, metaFile), &encoded); err != nil {
		return s.stopOn(err)
	}
	old, err := s.swap(temp, &Snapshot{Meta: meta, store: s, id: id, refs: 1})
	if old != nil {
		old.release()
	}
	return err
}

// swap renames temp into place and makes it the newest snapshot. It returns the previous one.
func (s *Store) swap(temp string, next *Snapshot) (old *Snapshot, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.newest != nil && s.newest.Index > next.Index {
		// The log may already be truncated up to the newer one, so going back would leave a gap.
		return nil, errors.New("there is a newer snapshot already")
	}
	if err := disk.Rename(s.fs, temp, next.path()); err != nil {
		return nil, s.stopOn(err)
	}
	old, s.newest = s.newest, next
	return old, nil
}

// Checkpoint returns the directory of the snapshot's Pebble checkpoint.
func (s *Snapshot) Checkpoint() string { return s.store.fs.PathJoin(s.path(), checkpointDir) }

// Check reads all of the snapshot, and fails if a file is missing or damaged.
func (s *Snapshot) Check(ctx context.Context) error {
	for _, file := range s.Manifest.Files {
		path := s.store.fs.PathJoin(s.Checkpoint(), file.Name)
		info, err := s.store.fs.Stat(path)
		if err != nil {
			return err
		}
		if info.Size() != file.Size {
			return fmt.Errorf("%s is damaged: it has %d bytes, and had %d", path, info.Size(), file.Size)
		}
	}
	return lsm.Check(ctx, s.store.fs, s.Checkpoint(), false, func(*pebble.DB) error { return nil })
}

func (s *Snapshot) path() string { return s.store.fs.PathJoin(s.store.dir, s.id) }

func (s *Snapshot) raftMeta() *raft.SnapshotMeta {
	return &raft.SnapshotMeta{
		Version:            raft.SnapshotVersionMax,
		ID:                 s.id,
		Index:              s.Index,
		Term:               s.Term,
		Configuration:      raft.DecodeConfiguration(s.Configuration),
		ConfigurationIndex: s.ConfigurationIndex,
		Size:               streamSize(s.Manifest),
	}
}

// release drops a reference, and deletes the snapshot if that was the last.
func (s *Snapshot) release() {
	s.store.mu.Lock()
	s.refs--
	unused := s.refs == 0
	s.store.mu.Unlock()
	if !unused {
		return
	}
	// Rename before deleting. Two snapshots can have the same index, so after a crash a half-deleted
	// one could be taken for the newest. Errors are ignored, because Open removes any leftovers.
	temp := s.path() + disk.TempSuffix
	if err := disk.Rename(s.store.fs, s.path(), temp); err == nil {
		_ = s.store.fs.RemoveAll(temp)
	}
}
