package logstore

import (
	"errors"
	"os"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/internal/disk"
)

func wantHighWater(t *testing.T, path string, index uint64) {
	t.Helper()
	if disk.CheckHighWater(vfs.Default, path+highWaterSuffix, index-1) == nil {
		t.Errorf("entry %d is ahead of the high-water mark", index)
	}
}

func TestNoEntryIsAcknowledgedAheadOfTheHighWaterMark(t *testing.T) {
	inBoth(t, func(t *testing.T, pebble bool) {
		s, path := filledIn(t, pebble, 1, 1)
		wantHighWater(t, path, 2)

		s.MayReturnEarly = func([]*raft.Log) bool { return true }
		_ = s.StoreLog(&raft.Log{Index: 3, Term: 1, Data: []byte{1}})
		s.AwaitDurable(3)
		wantHighWater(t, path, 3)

		// A new leader replaces the tail, which lowers the mark and raises it again.
		_ = s.DeleteRange(2, 3)
		_ = s.StoreLog(&raft.Log{Index: 2, Term: 2, Data: []byte{1}})
		s.AwaitDurable(2)
		wantHighWater(t, path, 2)
	})
}

// The process is killed between an entry's sync and the write of the high-water mark.
// After a restart, the node acknowledges that entry without writing it again.
func TestOpenRaisesTheHighWaterMarkToTheLastEntry(t *testing.T) {
	inBoth(t, func(t *testing.T, pebble bool) {
		s, path := filledIn(t, pebble, 1, 1)
		earlier, err := os.ReadFile(path + highWaterSuffix)
		_ = s.StoreLog(&raft.Log{Index: 3, Term: 1, Data: []byte{1}})
		if err := errors.Join(err, s.Close(), os.WriteFile(path+highWaterSuffix, earlier, 0o600)); err != nil {
			t.Fatal(err)
		}
		cfg := config(path)
		cfg.Pebble = pebble
		s, err = Open(cfg)
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		wantHighWater(t, path, 3)
	})
}
