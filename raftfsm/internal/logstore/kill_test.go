package logstore

import (
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/testing/sim"
)

// A node acknowledges an entry that it finds in its log, so finding it must make it durable.
func TestAnEntryThatAKilledProcessLeftUnsyncedSurvivesOnceItHasBeenSeen(t *testing.T) {
	inBoth(t, func(t *testing.T, pebble bool) {
		start := func(open func(Config) (*Store, error), d *sim.Disk) *Store {
			cfg := config("/raft.db")
			cfg.FS, cfg.Pebble = d, pebble
			s, err := open(cfg)
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = s.Close() })
			return s
		}
		first := sim.NewDisk()
		s := start(Create, first)
		if err := disk.SyncDir(first, "/"); err != nil {
			t.Fatal(err)
		}
		var killed atomic.Pointer[sim.Disk]
		first.Before(func(op errorfs.Op) error {
			if op.Kind == errorfs.OpFileSync && (op.Path == "/raft.db" || strings.HasSuffix(op.Path, ".log")) {
				killed.CompareAndSwap(nil, first.Copy())
			}
			return nil
		})
		_ = s.StoreLog(&raft.Log{Index: 1, Term: 1, Data: []byte{1}})

		seen, _ := start(Open, killed.Load()).LastIndex()
		kept, _ := start(Open, killed.Load().AfterLoss(sim.Nothing, rand.New(rand.NewPCG(1, 1)))).LastIndex()
		if seen != 1 || kept != 1 {
			t.Errorf("the log ended at %d after the kill, and at %d after a power loss", seen, kept)
		}
	})
}
