package engine_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/testing/sim"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func isLogSync(op errorfs.Op) bool {
	return isLog(op.Path) && (op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData)
}

func TestConcurrentWritesShareTheirSyncs(t *testing.T) {
	dir, disk := simulatedDir, sim.NewDisk()
	var syncs atomic.Int64
	disk.Before(func(op errorfs.Op) error {
		if isLogSync(op) {
			syncs.Add(1)
		}
		return nil
	})
	store := open(t, dir, engine.Options{}.WithDisk(disk))

	const callers, each = 64, 20
	var marking sync.WaitGroup
	for caller := range callers {
		marking.Go(func() {
			for n := range each {
				if _, err := store.Mark(t.Context(), api.Mark{Key: fmt.Sprint(caller, "/", n)}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	marking.Wait()
	afterLoss := disk.AfterLoss(sim.Nothing, rand.New(rand.NewPCG(0, 0)))
	must(t, store.Close())
	if n := syncs.Load(); n > callers*each/2 {
		t.Errorf("%d syncs for %d concurrent writes: they were not grouped", n, callers*each)
	}

	store = open(t, dir, engine.Options{}.WithDisk(afterLoss))
	for i := range callers * each {
		do(t, store, api.Mark{Key: fmt.Sprint(i/each, "/", i%each)}, api.Replay)
	}
}

func TestNoAnswerRestsOnAnUnsyncedWrite(t *testing.T) {
	t.Parallel()
	var stall atomic.Bool
	stalled, resume := make(chan struct{}), make(chan struct{})
	disk := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if isLogSync(op) && stall.CompareAndSwap(true, false) {
			close(stalled)
			<-resume
		}
		return nil
	}))
	store := open(t, t.TempDir(), engine.Options{Timeout: testkit.Timeout}.WithFS(disk))
	do(t, store, api.Mark{Key: "earlier"}, api.Claimed)

	stall.Store(true)
	marked := make(chan error, 2)
	go func() {
		_, err := store.Mark(t.Context(), api.Mark{Key: "k"})
		marked <- err
	}()
	<-stalled
	go func() { // a refusal that rests on the write is an answer too
		_, err := store.Claim(t.Context(), api.Claim{Key: "k"})
		marked <- err
	}()
	// Lookups go on until the logged clock is too old, and then wait for the disk.
	for err := error(nil); err == nil; {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		var answer api.Answer
		if answer, err = store.Lookup(ctx, api.Lookup{Key: "k"}); err == nil && answer.Record.State != api.StateAbsent {
			t.Errorf("a lookup saw the record %s before it was synced", answer.Record.State)
			err = context.Canceled
		}
		cancel()
	}
	if len(marked) > 0 {
		t.Error("a write was answered before the sync ended")
	}
	close(resume)
	must(t, errors.Join(<-marked, <-marked))
}

func TestAnExpiryThatWasSeenIsNeverUndone(t *testing.T) {
	t.Parallel()
	dir, disk := simulatedDir, sim.NewDisk()
	var clock sim.Clock
	store := open(t, dir, engine.Options{}.WithDisk(disk).WithHost(&clock))
	do(t, store, api.Mark{Key: "k", TTL: time.Hour}, api.Claimed)
	clock.Advance(2 * time.Hour)
	seen := do(t, store, api.Lookup{Key: "k"}, api.OK)
	afterLoss := disk.AfterLoss(sim.Nothing, rand.New(rand.NewPCG(0, 0)))
	must(t, store.Close())

	store = open(t, dir, engine.Options{}.WithDisk(afterLoss)) // the wall clock is back where it was
	again := do(t, store, api.Lookup{Key: "k"}, api.OK)
	if seen.Record.State != api.StateAbsent || again.Record.State != api.StateAbsent || again.Now.Before(seen.Now) {
		t.Errorf("saw %s at %s, then %s at %s", seen.Record.State, seen.Now, again.Record.State, again.Now)
	}

	// Time goes on from there, rather than waiting for the wall to catch up.
	do(t, store, api.Claim{Key: "short", Lease: time.Millisecond}, api.Claimed)
	if state := do(t, store, api.Lookup{Key: "short", Wait: api.MaxWait}, api.OK).Record.State; state != api.StateInDoubt {
		t.Errorf("the lease did not end: the record is %s", state)
	}
}

// Left to itself, Pebble ends the process on each of these, or spins.
func TestAFailingDiskStopsTheStoreAndNotTheProcess(t *testing.T) {
	t.Parallel()
	on := func(kind errorfs.OpKind, part string) func(errorfs.Op) bool {
		return func(op errorfs.Op) bool { return op.Kind == kind && strings.Contains(filepath.Base(op.Path), part) }
	}
	for name, fails := range map[string]func(errorfs.Op) bool{
		"log sync":       isLogSync,
		"log write":      on(errorfs.OpFileWrite, ".log"),
		"log rotation":   on(errorfs.OpCreate, ".log"),
		"directory sync": on(errorfs.OpFileSync, "db-"),
		"flush":          on(errorfs.OpFileWrite, ".sst"),
		"manifest":       on(errorfs.OpFileWrite, "MANIFEST"),
		"table read":     on(errorfs.OpFileReadAt, ".sst"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var broken atomic.Bool
			disk := errorfs.Wrap(sim.NewDisk(), errorfs.InjectorFunc(func(op errorfs.Op) error {
				if broken.Load() && fails(op) {
					return errorfs.ErrInjected
				}
				return nil
			}))
			failure := make(chan error, 1)
			opts := engine.Options{Timeout: testkit.Timeout, OnFailure: func(err error) { failure <- err }}
			store := open(t, t.TempDir(), opts.WithFS(disk))
			broken.Store(true)

			var err error
			for n, result := 0, noise(api.MaxResultBytes); err == nil && n < 200; n++ {
				_, err = store.Mark(t.Context(), api.Mark{Key: fmt.Sprint(n), Result: result})
			}
			if e, ok := errors.AsType[*api.Error](err); !ok || e.Code != api.Unavailable {
				t.Fatalf("got %v, want unavailable", err)
			}
			_, lookup := store.Lookup(t.Context(), api.Lookup{Key: "0"})
			for _, err := range []error{<-failure, lookup, store.Close()} {
				if err == nil || !strings.Contains(err.Error(), errorfs.ErrInjected.Error()) {
					t.Errorf("got %v, want the disk's error", err)
				}
			}
		})
	}
}

func tableBytes(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		if info, err := os.Stat(path); err == nil && strings.HasSuffix(path, ".sst") {
			size += info.Size()
		}
		return nil
	})
	return size
}

func TestExpiredRecordsGiveTheirSpaceBack(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var clock sim.Clock
	store := open(t, dir, engine.Options{}.WithHost(&clock))
	do(t, store, api.Mark{Key: "stays", TTL: 48 * time.Hour}, api.Claimed)
	const batches, each, size = 45, 100, 16 << 10
	for i := range batches {
		var ops []api.Op
		for j := range each {
			ops = append(ops, api.Mark{Key: fmt.Sprint(i, "/", j), TTL: time.Hour, Result: noise(size)})
		}
		_, err := store.Batch(t.Context(), ops...)
		must(t, err)
	}
	testkit.Eventually(t, "the records are in tables", func() bool { return tableBytes(dir) > batches*each*size/3 })

	clock.Advance(2 * time.Hour) // and no call from here on
	testkit.Eventually(t, "the space is back", func() bool { return tableBytes(dir) < 2<<20 })
	do(t, store, api.Mark{Key: "stays"}, api.Replay)
}
