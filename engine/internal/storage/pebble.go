package storage

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"

	"github.com/onceward/onceward/internal/machine"
)

const (
	// Opening a database upgrades it to this format, which older releases may
	// not read. It changes only together with the data directory's format.
	pebbleFormat = pebble.FormatWALSyncChunks

	cacheBytes    = 256 << 20 // memtables are charged to it too
	memTableBytes = 32 << 20
)

func openPebble(dir string, cfg machine.Config) (*pebble.DB, error) {
	stop := &failStop{latch: cfg.Latch}
	opts := &pebble.Options{
		FS:                 failStopFS{markersLastFS{cfg.FS}, stop},
		FormatMajorVersion: pebbleFormat,
		ErrorIfNotExists:   !cfg.Create,

		// Unless the machine syncs, the log that drives it is the durable record.
		DisableWAL: !cfg.Sync,

		CacheSize:                   cacheBytes,
		MemTableSize:                memTableBytes,
		MemTableStopWritesThreshold: 4,
		L0StopWritesThreshold:       24,

		Logger: pebbleLogger{cfg.Logger, stop},
		EventListener: &pebble.EventListener{
			// Pebble would try a failed flush or compaction again, for ever.
			BackgroundError: func(err error) { _ = stop.check(err) },
			DataCorruption:  func(info pebble.DataCorruptionInfo) { _ = cfg.Latch.Trip(info.Details) },
		},
	}
	// The levels below inherit these. Large tables, each with one index block,
	// leave a point read less to open and to search.
	opts.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	opts.Levels[0].IndexBlockSize = 512 << 10
	opts.TargetFileSizes[0] = 16 << 20
	opts.Experimental.ReadSamplingMultiplier = -1 // it takes point reads by iterator for scans, and compacts for them
	db, err := pebble.Open(dir, opts)
	stop.armed.Store(err == nil)
	return db, err
}

// checkLog refuses a database that has lost its write-ahead log, to a cleaner of
// "*.log" or a copy without them. Pebble would open it, less its latest writes.
func checkLog(dir string, cfg machine.Config) error {
	if cfg.Create || !cfg.Sync {
		return nil
	}
	names, err := cfg.FS.List(dir)
	if err == nil && !slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(name, ".log") }) {
		return fmt.Errorf("%s has no .log file; those hold the latest records, so put them back", dir)
	}
	return err
}

type pebbleLogger struct {
	log  *slog.Logger
	stop *failStop
}

func (l pebbleLogger) Infof(format string, args ...any) {
	l.log.Debug("pebble", "message", fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.log.Error("pebble", "message", fmt.Sprintf(format, args...))
}

// Fatalf must not return: Pebble would go on as if the failed step had worked.
func (l pebbleLogger) Fatalf(format string, args ...any) { l.stop.halt(fmt.Errorf(format, args...)) }
