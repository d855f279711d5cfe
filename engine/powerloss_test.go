package engine_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/testing/conformance"
	"github.com/onceward/onceward/internal/testing/crashfs"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// host runs a store and its callers, and loses power. A seed fixes the calls,
// the step and how much is kept; how the callers interleave is up to the scheduler.
type host struct {
	t       *testing.T
	rng     *rand.Rand
	dir     string
	disk    *vfs.MemFS
	drops   func(path string) bool // the syncs that the disk only pretends to make
	clock   conformance.Clock
	callers []*ledger
}

func newHost(t *testing.T, seed, maxResult int) *host {
	h := &host{t: t, rng: rand.New(rand.NewPCG(uint64(seed), 0)), dir: t.TempDir(), disk: vfs.NewCrashableMem()}
	for i := range uint64(8) {
		h.callers = append(h.callers, &ledger{name: fmt.Sprint(i), rng: rand.New(rand.NewPCG(uint64(seed), i+1)), maxResult: maxResult})
	}
	return h
}

// A moment is called before each step of the disk, and says whether the power is lost there.
type moment func(step crashfs.Step, opened bool) bool

// afterSteps counts from the start of Open.
func afterSteps(n int) moment {
	return func(crashfs.Step, bool) bool { n--; return n < 0 }
}

// afterOpen counts from the end of Open.
func afterOpen(n int) moment {
	due := afterSteps(n)
	return func(step crashfs.Step, opened bool) bool { return opened && due(step, opened) }
}

// afterFirst counts from the open store's first step of a kind on a file with
// that in its name.
func afterFirst(kind, part string, n int) moment {
	due, seen := afterSteps(n), false
	return func(step crashfs.Step, opened bool) bool {
		seen = seen || opened && step.Kind == kind && strings.Contains(filepath.Base(step.Path), part)
		return seen && due(step, opened)
	}
}

func isLog(path string) bool { return strings.HasSuffix(path, ".log") }

// run opens the store, audits it, and works until power is lost. The store then
// runs on, to be closed, but nothing that it writes or answers counts.
func (h *host) run(due moment, kept crashfs.Kept) (lostInOpen bool, err error) {
	var (
		opened, lost atomic.Bool
	)
	disk := crashfs.New(h.disk)
	disk.DropSyncs(h.drops)
	disk.Before(func(step crashfs.Step) {
		if !lost.Load() && due(step, opened.Load()) {
			lost.Store(true)
			h.t.Logf("power is lost before %s %s, and %s kept", step.Kind, filepath.Base(step.Path), kept)
			h.disk = disk.AfterLoss(kept, rand.New(rand.NewPCG(h.rng.Uint64(), 0)))
		}
	})
	h.clock.Reboot()
	h.clock.Step(-time.Hour) // so that only the disk keeps tokens and time from going back
	store, err := engine.Open(h.dir, engine.Options{Timeout: testkit.Timeout}.WithFS(disk).WithHost(&h.clock))
	if err != nil {
		return false, err
	}
	lostInOpen = lost.Load()
	opened.Store(true)
	return lostInOpen, errors.Join(h.call(store, lost.Load), store.Close())
}

func (h *host) call(store *api.Store, lost func() bool) error {
	var floor highWater
	for _, caller := range h.callers {
		floor.raise(caller.latest.token, caller.latest.now)
	}
	for _, caller := range h.callers {
		if err := caller.audit(h.t.Context(), store, floor, lost); err != nil {
			return err
		}
	}
	errs := make([]error, len(h.callers))
	var working sync.WaitGroup
	for i, caller := range h.callers {
		working.Go(func() { errs[i] = caller.work(h.t.Context(), store, floor, lost) })
	}
	working.Wait()
	return errors.Join(errs...)
}

func (h *host) anyKept() crashfs.Kept {
	choices := []crashfs.Kept{crashfs.Nothing, crashfs.Nothing, crashfs.NewestName, 20, 50, 80, crashfs.Everything}
	return choices[h.rng.IntN(len(choices))]
}

// survive loses power at each moment in turn, and audits the store after each.
func (h *host) survive(moments ...moment) {
	h.t.Helper()
	for _, due := range append(moments, afterOpen(0)) {
		_, err := h.run(due, h.anyKept())
		must(h.t, err)
	}
}

func TestEveryAnswerSurvivesRepeatedPowerLosses(t *testing.T) {
	t.Parallel()
	for seed := range 8 {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			h := newHost(t, seed, 16<<10)
			h.survive(
				afterOpen(h.rng.IntN(100)),
				afterSteps(h.rng.IntN(30)), // while it recovers
				afterSteps(h.rng.IntN(30)),
				afterFirst("create", ".log", h.rng.IntN(4)), // while it rotates the log
				afterSteps(h.rng.IntN(100)),
				afterOpen(h.rng.IntN(100)),
			)
		})
	}
}

// An open store flushes only once it has taken tens of megabytes.
func TestEveryAnswerSurvivesAPowerLossDuringAFlush(t *testing.T) {
	t.Parallel()
	for name, due := range map[string]moment{
		"the manifest is unsynced": afterFirst("sync", "MANIFEST", 0),
		"the flush has just ended": afterFirst("sync", "MANIFEST", 4),
	} {
		t.Run(name, func(t *testing.T) { newHost(t, len(name), api.MaxResultBytes).survive(due) })
	}
}

func TestAPowerLossAtAnyStepOfTheFirstOpenLeavesAStoreThatWorks(t *testing.T) {
	t.Parallel()
	for _, kept := range []crashfs.Kept{crashfs.NewestName, 50} {
		for step, lostInOpen := 0, true; lostInOpen; step++ {
			h := newHost(t, step, 100)
			var err error
			lostInOpen, err = h.run(afterSteps(step), kept)
			must(t, err)
			h.survive(afterOpen(10))
		}
	}
}

// A process that is killed between creating the marker and syncing its name
// leaves the next one a database that it can open, and that is not yet durable.
// Pebble makes up for it, by syncing the parent of the directory that it opens.
func TestAnswersGivenAfterAKilledFirstOpenSurviveAPowerLoss(t *testing.T) {
	t.Parallel()
	h := newHost(t, 0, 100)
	killed := crashfs.New(h.disk)
	var marked bool
	killed.Before(func(step crashfs.Step) { marked = marked || strings.Contains(step.Path, "marker.current") })
	killed.DropSyncs(func(path string) bool { return marked && filepath.Base(path) == "state" })
	must(t, open(t, h.dir, engine.Options{}.WithFS(killed)).Close())

	_, err := h.run(afterOpen(20), crashfs.Nothing)
	must(t, err)
	h.survive()
}

func TestALogThatIsNotSyncedIsCaughtLosingAnswers(t *testing.T) {
	t.Parallel()
	h := newHost(t, 0, 100)
	h.drops = isLog
	_, err := h.run(afterOpen(100), crashfs.Nothing)
	must(t, err)
	if _, err := h.run(afterOpen(0), crashfs.Nothing); !errors.Is(err, errAnswerLost) {
		t.Errorf("got %v, want a lost answer", err)
	}
}
