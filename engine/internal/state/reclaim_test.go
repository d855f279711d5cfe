package state

import (
	"bytes"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/proto/clock"
)

// A compaction can begin in the middle of a sweep, and leave a second one to do.
func TestTheReclaimerRestsOnlyWhileKeysAreBeingGranted(t *testing.T) {
	const work = time.Minute
	for busy, want := range map[bool]int64{false: 2, true: 1} {
		synctest.Test(t, func(t *testing.T) {
			var compactions atomic.Int64
			m, err := Open(Config{
				Dir: "state", FS: vfs.NewMem(), Create: true, Fatal: disk.NewFatal(), Logger: slog.New(slog.DiscardHandler),
				OnReclaim: func() { compactions.Add(1); time.Sleep(work) }, // on the fake clock, a slow one
			})
			must(t, err)
			defer m.Close()
			mark := func(key string) []api.Op {
				return []api.Op{api.Mark{Namespace: "n", Key: key, Attempt: "a", TTL: time.Second, Result: bytes.Repeat([]byte(key), minReclaimBytes)}}
			}
			sweep := func(batches ...[]api.Op) {
				_, err := m.Apply(Entry{Index: m.Position().Index + 1, Stamp: clock.Time(0).Add(time.Hour), Sweep: 1, Batches: batches})
				must(t, err)
				synctest.Wait()
			}
			applyOps(t, m, mark("a"), mark("b"))
			sweep()
			if busy {
				sweep(mark("c"))
			} else {
				sweep()
			}
			time.Sleep(3 * work)
			if got := compactions.Load(); got != want {
				t.Errorf("busy: %t; there were %d compactions, want %d", busy, got, want)
			}
		})
	}
}
