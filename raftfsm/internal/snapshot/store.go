// Package snapshot keeps Raft's snapshots as Pebble checkpoints. A checkpoint is
// made of hard links, so taking one costs the same however much is stored. It
// becomes a stream of bytes only when a follower needs it.
//
// A snapshot is built under a temporary name and renamed once it is durable.
// Only the newest is kept, and it is never replaced by an older one. A disk that
// fails to store one trips the latch: Raft would only log that, and try for ever.
package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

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

	mu     sync.Mutex
	newest *Snapshot
}

// Snapshot is a complete snapshot.
type Snapshot struct {
	*Meta
	store *Store
	id    string
	users int // its readers, and the store while it is the newest
}

// Open opens the store in dir, and removes all but the newest snapshot.
func Open(fs vfs.FS, dir string, fatal *disk.Fatal) (*Store, error) {
	s := &Store{fs: fs, dir: dir, fatal: fatal}
	if err := disk.MkdirAll(fs, dir); err != nil {
		return nil, err
	}
	// A process that was killed may have renamed a snapshot and not synced that.
	// The log is about to be cut back on the strength of it.
	if err := disk.SyncDir(fs, dir); err != nil {
		return nil, err
	}
	names, err := fs.List(dir)
	if err != nil {
		return nil, err
	}
	slices.Sort(names) // a name starts with its index
	for _, name := range slices.Backward(names) {
		switch {
		case !strings.HasPrefix(name, idPrefix):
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
	return &Snapshot{Meta: meta, store: s, id: id, users: 1}, checkManifest(meta.Manifest)
}

// Newest returns the newest snapshot, or nil. Its files may go at any time
// while Raft is running.
func (s *Store) Newest() *Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.newest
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
	s.newest.users++
	return s.newest.raftMeta(), &Reader{Snapshot: s.newest}, nil
}

// stopOn trips the latch if there is an error, which must be the disk's.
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
	old, err := s.swap(temp, &Snapshot{Meta: meta, store: s, id: id, users: 1})
	if old != nil {
		old.release()
	}
	return err
}

func (s *Store) swap(temp string, next *Snapshot) (old *Snapshot, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.newest != nil && s.newest.Index > next.Index {
		// The log may be truncated up to the newer one.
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

func (s *Snapshot) release() {
	s.store.mu.Lock()
	s.users--
	unused := s.users == 0
	s.store.mu.Unlock()
	// It is renamed first because two snapshots can share an index, and half of
	// one must not pass for the newest. What is left here, Open removes.
	if doomed := s.path() + disk.TempSuffix; unused && disk.Rename(s.store.fs, s.path(), doomed) == nil {
		_ = s.store.fs.RemoveAll(doomed)
	}
}
