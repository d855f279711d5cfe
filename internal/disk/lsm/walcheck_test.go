package lsm

import (
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestARecoveryNeverLeavesTheDatabaseWithoutALog(t *testing.T) {
	fs := vfs.NewMem()
	open := func(opts *pebble.Options) *DB {
		db, err := Open("db", opts, disk.NewFatal(), slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		return db
	}
	db := open(&pebble.Options{FS: fs})
	if err := errors.Join(db.Set([]byte("k"), nil, pebble.Sync), db.Close()); err != nil {
		t.Fatal(err)
	}

	// Delay the creation of the next log until Pebble has tried to remove the one that it replayed.
	var cleaned atomic.Bool
	slow := errorfs.Wrap(fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind != errorfs.OpCreate || !isWAL(op.Path) {
			return nil
		}
		testkit.Eventually(t, "the old log is cleaned up", cleaned.Load)
		return checkWAL(fs, "db")
	}))
	db = open(&pebble.Options{FS: slow, EventListener: &pebble.EventListener{
		WALDeleted: func(pebble.WALDeleteInfo) { cleaned.Store(true) },
	}})
	defer db.Close()

	names, _ := fs.List("db")
	if logs := slices.DeleteFunc(names, func(name string) bool { return !isWAL(name) }); len(logs) != 1 {
		t.Errorf("it is left with %v", logs)
	}
}
