package logstore

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/metrics"
)

const (
	highWaterSuffix = ".highwater"     // appended to the log's path to name the high-water mark's file
	ownerKey        = "OncewardNodeID" // holds the id of the node that the store was created for

	// remedy ends the message of an error about a damaged log.
	remedy = "empty the directory, and the node joins as a new member"
)

var errNotOurs = errors.New("it is not this node's")

// Config says where a store is, and which node it belongs to.
type Config struct {
	Path   string // of Bolt's file; the other paths add a suffix to it
	NodeID string
	Fatal  *disk.Fatal
	Meters *metrics.Meters

	FS vfs.FS
	// Pebble keeps the entries in a Pebble database. The term and the vote stay in Bolt.
	Pebble        bool
	Logger        *slog.Logger
	SnapshotIndex uint64 // the Pebble log is refused if it has a gap after this entry
}

// Create makes an empty store, replacing any that is at cfg.Path. A failure can end the calling
// goroutine (see [Store]), so call Create and [Open] inside [disk.Fatal.Run].
func Create(cfg Config) (s *Store, err error) {
	err = Remove(cfg.FS, cfg.Path)
	if err == nil {
		s, err = open(cfg, true)
	}
	if err != nil {
		return nil, fmt.Errorf("create the Raft log %s: %w", cfg.Path, err)
	}
	return s, s.Set([]byte(ownerKey), []byte(cfg.NodeID))
}

// Remove deletes the store at path, if there is one.
func Remove(fs vfs.FS, path string) error {
	return errors.Join(fs.RemoveAll(path), fs.RemoveAll(path+disk.TempSuffix), fs.RemoveAll(path+largeSuffix), fs.RemoveAll(path+pebbleSuffix), fs.RemoveAll(path+highWaterSuffix))
}

// Open opens an existing store, and refuses one that was created for another node. With the wrong
// store the node would have forgotten its votes, and could help to undo a committed entry.
func Open(cfg Config) (*Store, error) {
	s, err := openExisting(cfg)
	if err != nil {
		return nil, fmt.Errorf("open the Raft log %s: %w; if that cannot be mended, %s", cfg.Path, err, remedy)
	}
	return s, nil
}

func openExisting(cfg Config) (*Store, error) {
	if _, err := cfg.FS.Stat(cfg.Path + pebbleSuffix); err == nil && !cfg.Pebble {
		return nil, errors.New("its entries are in Pebble, and the directory's identity says Bolt")
	}
	s, err := open(cfg, false)
	if err != nil {
		return nil, err
	}
	if owner, _ := s.Get([]byte(ownerKey)); string(owner) != cfg.NodeID {
		return nil, errors.Join(errNotOurs, s.Close())
	}
	return s, nil
}

func open(cfg Config, create bool) (*Store, error) {
	bolt, err := openBolt(cfg.FS, cfg.Path, create)
	if err != nil {
		return nil, err
	}
	s := &Store{bolt: bolt, entries: boltLog{bolt}, fatal: cfg.Fatal, meters: cfg.Meters}
	s.large = largeEntries{fs: cfg.FS, dir: cfg.Path + largeSuffix}
	// A process that was killed in the middle of a transaction may have left it readable and not yet
	// durable. Raft would acknowledge that entry, or repeat that vote, without writing it again.
	if err := errors.Join(bolt.Sync(), disk.MkdirAll(cfg.FS, s.large.dir)); err != nil {
		return nil, errors.Join(err, bolt.Close())
	}
	if cfg.Pebble {
		s.entries, err = openPebbleLog(cfg, create)
		if err != nil {
			return nil, errors.Join(err, bolt.Close())
		}
	}
	last, err := s.entries.LastIndex()
	if err == nil {
		s.highWater, err = disk.OpenHighWater(cfg.FS, cfg.Path+highWaterSuffix, last)
	}
	if err != nil {
		return nil, errors.Join(err, s.entries.Close(), bolt.Close())
	}
	return s, nil
}
