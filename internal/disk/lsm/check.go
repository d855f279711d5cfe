package lsm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/internal/disk"
)

// Read opens the database in dir without changing any file, and passes it to use. If needWAL is
// set, a database without a write-ahead log is refused. Read takes no lock, so the caller must
// make sure that nobody else has the database open.
func Read(fs vfs.FS, dir string, needWAL bool, use func(*pebble.DB) error) error {
	if err := checkFiles(fs, dir, needWAL); err != nil {
		return err
	}
	fatal := disk.NewFatal()
	return fatal.Run(func() error {
		opts := &pebble.Options{
			FS: unlockedFS{fs}, ReadOnly: true, Logger: logger{slog.New(slog.DiscardHandler), &failStop{fatal: fatal}},
			// The read that finds corruption returns an error, so the event needs no handling.
			// By default Pebble v2.1.7 would call Fatalf (event.go:985).
			EventListener: &pebble.EventListener{DataCorruption: func(pebble.DataCorruptionInfo) {}},
		}
		db, err := openPebble(dir, opts)
		if err != nil {
			return err
		}
		return cmp.Or(use(db), db.Close())
	})
}

// Check is like [Read], but verifies the checksum of every block of every table before it calls use.
func Check(ctx context.Context, fs vfs.FS, dir string, needWAL bool, use func(*pebble.DB) error) error {
	return Read(fs, dir, needWAL, func(db *pebble.DB) error {
		levels, err := db.SSTables()
		if err != nil {
			return err
		}
		for _, table := range slices.Concat(levels...) {
			if err := ctx.Err(); err != nil {
				return err
			}
			path := fs.PathJoin(dir, table.BackingSSTNum.String()+".sst")
			if err := checkTable(ctx, fs, path); err != nil {
				return fmt.Errorf("%s is damaged: %w", path, err)
			}
		}
		return use(db)
	})
}

func checkTable(ctx context.Context, fs vfs.FS, path string) error {
	f, err := fs.Open(path, vfs.SequentialReadsOption)
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(f)
	if err != nil {
		return errors.Join(err, f.Close())
	}
	opts := &pebble.Options{FS: fs}
	opts.EnsureDefaults()
	table, err := sstable.NewReader(ctx, readable, opts.MakeReaderOptions())
	if err != nil {
		return errors.Join(err, readable.Close())
	}
	return errors.Join(table.ValidateBlockChecksums(), table.Close())
}

// unlockedFS makes locking a no-op. Pebble v2.1.7 creates a lock file even in read-only mode
// (open.go:129), which would change the directory that we are only reading.
type unlockedFS struct{ vfs.FS }

func (unlockedFS) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }
