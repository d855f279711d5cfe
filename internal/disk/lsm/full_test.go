package lsm_test

import (
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"go.uber.org/goleak"

	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/disk/lsm"
	"github.com/onceward/onceward/internal/testing/sim"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// open sets compacted once the database has been compacted.
func open(files *sim.Disk, compacted *atomic.Bool) (db *lsm.DB, fatal *disk.Fatal, err error) {
	opened, fatal := make(chan *lsm.DB, 1), disk.NewFatal()
	defer time.AfterFunc(time.Minute, func() { _ = fatal.Set(errors.New("it never ends")) }).Stop()
	err = fatal.Run(func() error {
		events := &pebble.EventListener{CompactionEnd: func(info pebble.CompactionInfo) { compacted.Store(info.Err == nil) }}
		db, err := lsm.Open("/db", &pebble.Options{FS: files, EventListener: events}, fatal, slog.New(slog.DiscardHandler))
		opened <- db
		return err
	})
	if err == nil {
		db = <-opened
	}
	return db, fatal, err
}

// A database that was killed has to flush its write-ahead log as it opens. Here that makes a
// compaction due, whose steps count too, because it starts before the caller has the database.
func TestADiskThatFillsAtAnyStepOfOpeningGivesAnErrorAndLosesNothing(t *testing.T) {
	original := sim.NewDisk()
	db, _, err := open(original, new(atomic.Bool))
	if err == nil {
		set := func() error { return db.Set([]byte("k"), []byte("v"), pebble.Sync) }
		err = errors.Join(set(), db.Flush(), set())
	}
	killed := original.Copy()
	if err != nil || db.Close() != nil {
		t.Fatal(err)
	}
	for steps := 0; ; steps++ {
		files, before := killed.Copy(), goleak.IgnoreCurrent()
		var writes atomic.Int64
		files.Before(func(op errorfs.Op) error {
			if (op.Kind == errorfs.OpFileWrite || op.Kind == errorfs.OpCreate) && writes.Add(1) > int64(steps) {
				return syscall.ENOSPC
			}
			return nil
		})
		var compacted atomic.Bool
		db, fatal, err := open(files, &compacted)
		if err == nil {
			testkit.Eventually(t, "the compaction has run or filled the disk", func() bool { return compacted.Load() || fatal.Err() != nil })
			err = fatal.Err()
		}
		if err == nil {
			files.Before(nil)
			if err := db.Close(); err != nil || steps < 5 {
				t.Errorf("it opened in %d steps, and closed with %v", steps, err)
			}
			return
		}
		if !strings.Contains(err.Error(), syscall.ENOSPC.Error()) {
			t.Fatalf("after %d steps: %v", steps, err)
		}
		if fatal.Err() == nil { // Only a store that has stopped may leave goroutines.
			goleak.VerifyNone(t, before)
		}
		db, _, err = open(files.Copy(), new(atomic.Bool))
		if err != nil {
			t.Fatalf("after %d steps, and with room again: %v", steps, err)
		}
		if _, closer, err := db.Get([]byte("k")); err != nil || closer.Close() != nil || db.Close() != nil {
			t.Fatalf("after %d steps: %v", steps, err)
		}
	}
}
