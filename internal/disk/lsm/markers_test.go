package lsm

import (
	"errors"
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/testing/sim"
)

// Pebble moves the marker of its manifest each time that it opens.
func TestAPowerLossWhileAMarkerMovesLeavesADatabaseThatOpens(t *testing.T) {
	reopen := func(files *sim.Disk, create bool) error {
		db, err := Open("/db", &pebble.Options{FS: files, ErrorIfNotExists: !create}, disk.NewFatal(), slog.New(slog.DiscardHandler))
		if err != nil {
			return err
		}
		return db.Close()
	}
	files := sim.NewDisk()
	err := reopen(files, true)

	var removed bool
	var moving *sim.Disk // the old marker is removed, and the directory has yet to be synced
	files.Before(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpRemove && strings.Contains(op.Path, markerPrefix) {
			removed = true
		} else if op.Kind == errorfs.OpFileSync && op.Path == "/db" && removed && moving == nil {
			moving = files.Copy()
		}
		return nil
	})
	if err := errors.Join(err, reopen(files, false)); err != nil || moving == nil {
		t.Fatal("no marker has moved:", err)
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 30 {
		if err := reopen(moving.AfterLoss(50, random), false); err != nil {
			t.Fatal(err)
		}
	}
}
