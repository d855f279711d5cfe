package logstore

import (
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/metrics"
)

const (
	markSuffix = ".highwater" // added to the log's path
	ownerKey   = "OncewardNodeID"
	remedy     = "empty the directory, and the node joins as a new member"
)

var errNotOurs = errors.New("it is not this node's")

// Config says where a store is, and whose.
type Config struct {
	Path   string // of Bolt's file; all else is named after it
	NodeID string
	Fatal  *disk.Fatal
	Meters *metrics.Meters

	// Pebble keeps the entries in Pebble, on FS. The term and vote stay in Bolt.
	Pebble        bool
	FS            vfs.FS
	Logger        *slog.Logger
	SnapshotIndex uint64 // after which no entry may be missing
}

// Create makes an empty store. Call it, and Open, under the latch's guard.
func Create(cfg Config) (s *Store, err error) {
	if err = Remove(cfg.FS, cfg.Path); err == nil {
		s, err = open(cfg, true)
	}
	if err != nil {
		return nil, fmt.Errorf("create the Raft log %s: %w", cfg.Path, err)
	}
	return s, s.Set([]byte(ownerKey), []byte(cfg.NodeID))
}

// Remove deletes the store at path, if there is one.
func Remove(fs vfs.FS, path string) error {
	return errors.Join(os.RemoveAll(path), os.RemoveAll(path+largeSuffix), fs.RemoveAll(path+pebbleSuffix),
		os.RemoveAll(path+markSuffix), fs.RemoveAll(path+markSuffix))
}

// Open opens the store that was created for the node. With any other, the node
// would have forgotten its votes, and could help to undo a committed entry.
func Open(cfg Config) (s *Store, err error) {
	if _, missing := cfg.FS.Stat(cfg.Path + pebbleSuffix); missing == nil && !cfg.Pebble {
		err = errors.New("its entries are in Pebble, and the directory's identity says Bolt")
	} else if err = verifyFile(cfg.Path); err == nil {
		s, err = open(cfg, false)
	}
	if err == nil {
		if owner, _ := s.Get([]byte(ownerKey)); string(owner) == cfg.NodeID {
			return s, nil
		}
		err = errors.Join(errNotOurs, s.Close())
	}
	return nil, fmt.Errorf("open the Raft log %s: %w; if that cannot be mended, %s", cfg.Path, err, remedy)
}

func open(cfg Config, create bool) (_ *Store, err error) {
	s := &Store{large: largeEntries{dir: cfg.Path + largeSuffix}, fatal: cfg.Fatal, meters: cfg.Meters}
	if err := disk.MkdirAll(vfs.Default, s.large.dir); err != nil {
		return nil, err
	}
	if s.bolt, err = openBolt(cfg.Path); err != nil {
		return nil, err
	}
	s.entries = boltLog{s.bolt}
	beside := vfs.Default // the entries
	if cfg.Pebble {
		beside = cfg.FS
		if s.entries, err = openPebbleLog(cfg, create); err != nil {
			return nil, errors.Join(err, s.bolt.Close())
		}
	}
	last, err := s.entries.LastIndex()
	if err == nil {
		s.mark, err = disk.OpenHighWater(beside, cfg.Path+markSuffix, last)
	}
	if err != nil {
		return nil, errors.Join(err, s.entries.Close(), s.bolt.Close())
	}
	return s, nil
}
