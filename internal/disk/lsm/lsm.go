// Package lsm opens the Pebble databases that hold the state and, optionally, the Raft log.
//
// It adds two guarantees to Pebble's own. A failed disk sets the store's fatal error, and never
// ends the process. A database that has lost synced writes, through a damaged manifest or a
// missing write-ahead log, is refused instead of being opened without them.
//
// Most of this is done by wrapping the filesystem that Pebble uses. Each wrapper cites the lines
// of Pebble that make it necessary, so that it can be removed when they change.
package lsm

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/internal/base/descriptors"
	"github.com/onceward/onceward/internal/disk"
)

// format is the Pebble format that every database is upgraded to when it is opened. Older releases
// may be unable to read a newer one, so change it only together with the data directory's format.
const format = pebble.FormatWALSyncChunks

// maxOpenTables is Pebble's default. It keeps that many open whatever the process's limit is.
const maxOpenTables = 1000

// DB is an open database.
type DB struct {
	*pebble.DB

	// Pebble v2.1.7 holds a sync.Mutex while it starts a new write-ahead log (commit.go:455). Writers
	// that may wait for that in the simulation wait here instead; see [disk.Mutex].
	Writing disk.Mutex

	dir   string
	opts  *pebble.Options
	reuse *reuse
}

// Open opens the database in dir for writing. The caller must set opts.FS. Open modifies opts: it
// wraps the filesystem, and sets the format, the limit on open files, the logger, an event
// listener and the scheduler of compactions. If the disk fails meanwhile, Open may never return, so
// call it inside [disk.Fatal.Run].
func Open(dir string, opts *pebble.Options, fatal *disk.Fatal, log *slog.Logger) (*DB, error) {
	if err := checkFiles(opts.FS, dir, opts.ErrorIfNotExists && !opts.DisableWAL); err != nil {
		return nil, err
	}
	stop, tables, wals := &failStop{fatal: fatal}, &failStop{fatal: fatal}, &keepWALsFS{FS: opts.FS}
	tables.armed.Store(true)
	reuse := new(reuse)
	opts.FS = failStopFS{workaroundFS{OrderMarkers(wals), reuse}, stop, tables}
	compactions := newScheduler()
	opts.Experimental.CompactionScheduler = compactions
	opts.FormatMajorVersion = format
	opts.MaxOpenFiles = min(maxOpenTables, descriptors.Tables())
	opts.Logger = logger{log, stop}
	opts.AddEventListener(pebble.EventListener{
		// Pebble v2.1.7 would retry a failed flush or compaction for ever (compaction.go:1484, 2624).
		BackgroundError: stop.halt,
		DataCorruption:  func(info pebble.DataCorruptionInfo) { _ = fatal.Set(info.Details) },
	})
	db, err := openPebble(dir, opts)
	if err != nil {
		return nil, err
	}
	if err := wals.release(); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	stop.armed.Store(true)
	compactions.start()
	return &DB{DB: db, dir: dir, opts: opts, reuse: reuse}, nil
}

// checkFiles looks for the losses that Pebble would not notice when it opens the database.
func checkFiles(fs vfs.FS, dir string, needWAL bool) error {
	if needWAL {
		if err := checkWAL(fs, dir); err != nil {
			return err
		}
	}
	return checkManifest(fs, dir)
}

// openPebble is [pebble.Open] with a clearer error for a missing marker file. Pebble v2.1.7 then
// reports that the database does not exist (open.go:313), or that it already does (open.go:334,
// 985), depending on which marker file is missing.
func openPebble(dir string, opts *pebble.Options) (*pebble.DB, error) {
	db, err := pebble.Open(dir, opts)
	if errors.Is(err, pebble.ErrDBDoesNotExist) || errors.Is(err, pebble.ErrDBNotPristine) {
		return nil, fmt.Errorf("%s is damaged: one of its marker.* files is missing", dir)
	}
	return db, err
}

// logger passes Pebble's messages to slog.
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

// Fatalf must not return, or Pebble v2.1.7 would report a failed commit as a success (db.go:885).
func (l logger) Fatalf(format string, args ...any) { l.stop.halt(fmt.Errorf(format, args...)) }
