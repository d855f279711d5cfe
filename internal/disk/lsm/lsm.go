// Package lsm opens Pebble as a library must: a failed disk trips a latch, and
// never ends the process. The state and the Raft log both open theirs here.
package lsm

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/cockroachdb/pebble/v2"

	"github.com/onceward/onceward/internal/disk"
)

// Opening a database upgrades it to this format, which older releases may not
// read. It changes only together with the data directory's format.
const format = pebble.FormatWALSyncChunks

// Open opens the database in dir. It completes opts, whose FS must be set.
func Open(dir string, opts *pebble.Options, fatal *disk.Fatal, log *slog.Logger) (*pebble.DB, error) {
	if opts.ErrorIfNotExists && !opts.DisableWAL {
		if err := checkLog(opts.FS, dir); err != nil {
			return nil, err
		}
	}
	if err := checkManifest(opts.FS, dir); err != nil {
		return nil, err
	}
	stop, logs := &failStop{fatal: fatal}, &keptLogsFS{FS: opts.FS}
	opts.FS = failStopFS{zeroedLogsFS{bufferedTablesFS{summedManifestsFS{markersLastFS{logs}}}}, stop}
	opts.FormatMajorVersion = format
	opts.Logger = logger{log, stop}
	opts.AddEventListener(pebble.EventListener{
		// Pebble would try a failed flush or compaction again, for ever.
		BackgroundError: func(err error) { _ = stop.check(err) },
		DataCorruption:  func(info pebble.DataCorruptionInfo) { _ = fatal.Set(info.Details) },
	})
	db, err := openMarked(dir, opts)
	if err != nil {
		return nil, err
	}
	if err := logs.release(); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	stop.armed.Store(true)
	return db, nil
}

type logger struct {
	log  *slog.Logger
	stop *failStop
}

func (l logger) Infof(format string, args ...any) {
	l.log.Debug("pebble", "message", fmt.Sprintf(format, args...))
}

func (l logger) Errorf(format string, args ...any) {
	l.log.Error("pebble", "message", fmt.Sprintf(format, args...))
}

// Fatalf must not return: Pebble would go on as if the failed step had worked.
func (l logger) Fatalf(format string, args ...any) { l.stop.halt(fmt.Errorf(format, args...)) }
