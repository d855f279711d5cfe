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

// Read opens the database in dir without changing it, and passes it to use. If logged, it
// must have its write-ahead log. The caller sees to it that nobody has the database open.
func Read(fs vfs.FS, dir string, logged bool, use func(*pebble.DB) error) error {
	if logged {
		if err := checkLog(fs, dir); err != nil {
			return err
		}
	}
	if err := checkManifest(fs, dir); err != nil {
		return err
	}
	fatal := disk.NewFatal()
	return fatal.Run(func() error {
		opts := &pebble.Options{
			FS: unlockedFS{fs}, ReadOnly: true, Logger: logger{slog.New(slog.DiscardHandler), &failStop{fatal: fatal}},
			EventListener: &pebble.EventListener{DataCorruption: func(pebble.DataCorruptionInfo) {}}, // the read fails too
		}
		db, err := openMarked(dir, opts)
		if err != nil {
			return err
		}
		return cmp.Or(use(db), db.Close())
	})
}

// Check is [Read], but first verifies the checksum of every block of the tables.
func Check(ctx context.Context, fs vfs.FS, dir string, logged bool, use func(*pebble.DB) error) error {
	return Read(fs, dir, logged, func(db *pebble.DB) error {
		if err := checkTables(ctx, db, fs, dir); err != nil {
			return err
		}
		return use(db)
	})
}

func checkTables(ctx context.Context, db *pebble.DB, fs vfs.FS, dir string) error {
	opts := &pebble.Options{FS: fs}
	opts.EnsureDefaults()
	levels, err := db.SSTables()
	if err != nil {
		return err
	}
	for _, table := range slices.Concat(levels...) {
		if err := ctx.Err(); err != nil {
			return err
		}
		path := opts.FS.PathJoin(dir, table.BackingSSTNum.String()+".sst")
		if err := checkTable(ctx, opts, path); err != nil {
			return fmt.Errorf("%s is damaged: %w", path, err)
		}
	}
	return nil
}

func checkTable(ctx context.Context, opts *pebble.Options, path string) error {
	f, err := opts.FS.Open(path, vfs.SequentialReadsOption)
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(f)
	if err != nil {
		return errors.Join(err, f.Close())
	}
	table, err := sstable.NewReader(ctx, readable, opts.MakeReaderOptions())
	if err != nil {
		return errors.Join(err, readable.Close())
	}
	return errors.Join(table.ValidateBlockChecksums(), table.Close())
}

// unlockedFS spares a directory the lock file that Pebble makes even to read.
type unlockedFS struct{ vfs.FS }

func (unlockedFS) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }
