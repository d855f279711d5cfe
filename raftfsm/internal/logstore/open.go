package logstore

import (
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/internal/durable"
	"github.com/onceward/onceward/internal/fault"
)

const (
	ownerKey = "OncewardNodeID"
	remedy   = "empty the directory, and the node joins as a new member"
)

var errNotOurs = errors.New("it is not this node's")

// Config says where a store is, and whose.
type Config struct {
	Path   string // of Bolt's file; all else is named after it
	NodeID string
	Latch  *fault.Latch

	// Pebble keeps the entries in Pebble, on FS. The term and vote stay in Bolt.
	Pebble bool
	FS     vfs.FS
	Logger *slog.Logger
}

// Create makes an empty store. Call it, and Open, under the latch's guard.
func Create(cfg Config) (s *Store, err error) {
	err = errors.Join(os.RemoveAll(cfg.Path), os.RemoveAll(cfg.Path+largeSuffix), cfg.FS.RemoveAll(cfg.Path+pebbleSuffix))
	if err == nil {
		s, err = open(cfg, true)
	}
	if err != nil {
		return nil, fmt.Errorf("create the Raft log %s: %w", cfg.Path, err)
	}
	return s, s.Set([]byte(ownerKey), []byte(cfg.NodeID))
}

// Open opens the store that was created for the node. With any other, the node
// would have forgotten its votes, and could help to undo a committed entry.
func Open(cfg Config) (s *Store, err error) {
	if err = verifyFile(cfg.Path); err == nil {
		s, err = open(cfg, false)
	}
	if err == nil {
		if err = s.checkOrigin(cfg); err == nil {
			return s, nil
		}
		err = errors.Join(err, s.Close())
	}
	return nil, fmt.Errorf("open the Raft log %s: %w; %s", cfg.Path, err, remedy)
}

func (s *Store) checkOrigin(cfg Config) error {
	if owner, _ := s.Get([]byte(ownerKey)); string(owner) != cfg.NodeID {
		return errNotOurs
	}
	if _, err := cfg.FS.Stat(cfg.Path + pebbleSuffix); err == nil && !cfg.Pebble {
		return errors.New("its entries are in Pebble, and the directory's identity says Bolt")
	}
	return nil
}

func open(cfg Config, create bool) (_ *Store, err error) {
	s := &Store{large: largeEntries{dir: cfg.Path + largeSuffix}, latch: cfg.Latch}
	if err := durable.MkdirAll(vfs.Default, s.large.dir); err != nil {
		return nil, err
	}
	if s.bolt, err = openBolt(cfg.Path); err != nil {
		return nil, err
	}
	s.entries = boltLog{s.bolt}
	if cfg.Pebble {
		if s.entries, err = openPebbleLog(cfg, create); err != nil {
			return nil, errors.Join(err, s.bolt.Close())
		}
	}
	return s, nil
}
