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

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/testing/sim"
	"github.com/onceward/onceward/internal/testing/testkit"
)

const simulatedDir = "/data"

// host runs a store and its callers, and loses power. A seed fixes the calls,
// the step and how much is kept; how the callers interleave is up to the scheduler.
type host struct {
	t       *testing.T
	rng     *rand.Rand
	disk    *sim.Disk
	drops   func(path string) bool // the syncs that the disk only pretends to make
	clock   sim.Clock
	callers []*ledger
}

func newHost(t *testing.T, seed, maxResult int) *host {
	h := &host{t: t, rng: rand.New(rand.NewPCG(uint64(seed), 0)), disk: sim.NewDisk()}
	for i := range uint64(8) {
		h.callers = append(h.callers, &ledger{name: fmt.Sprint(i), rng: rand.New(rand.NewPCG(uint64(seed), i+1)), maxResult: maxResult})
	}
	return h
}

// A moment is called before each step of the disk, and says whether the power is lost there.
type moment func(step errorfs.Op, opened bool) bool

// afterSteps counts from the start of Open.
func afterSteps(n int) moment {
	return func(errorfs.Op, bool) bool { n--; return n < 0 }
}

// afterOpen counts from the end of Open.
func afterOpen(n int) moment {
	due := afterSteps(n)
	return func(step errorfs.Op, opened bool) bool { return opened && due(step, opened) }
}

// afterFirst counts from the open store's first step of a kind on a file with
// that in its name.
func afterFirst(kind errorfs.OpKind, part string, n int) moment {
	due, seen := afterSteps(n), false
	return func(step errorfs.Op, opened bool) bool {
		seen = seen || opened && step.Kind == kind && strings.Contains(filepath.Base(step.Path), part)
		return seen && due(step, opened)
	}
}

func isLog(path string) bool { return strings.HasSuffix(path, ".log") }

// run opens the store, audits it, and works until power is lost. The store then
// runs on, to be closed, but nothing that it writes or answers counts.
func (h *host) run(due moment, kept sim.Kept) (lostInOpen bool, err error) {
	var opened, lost atomic.Bool
	disk, steps := h.disk, &testkit.Steps{Drops: h.drops}
	disk.Before(steps.Hook)
	steps.Before = func(step errorfs.Op) {
		if !lost.Load() && due(step, opened.Load()) {
			lost.Store(true)
			h.t.Logf("power is lost before a change to %s, and %s kept", filepath.Base(step.Path), kept)
			h.disk = disk.AfterLoss(kept, rand.New(rand.NewPCG(h.rng.Uint64(), 0)))
		}
	}
	h.clock.Reboot()
	h.clock.Step(-time.Hour) // so that only the disk keeps tokens and time from going back
	store, err := engine.Open(simulatedDir, engine.Options{Timeout: testkit.Timeout}.WithDisk(disk).WithHost(&h.clock))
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

func (h *host) anyKept() sim.Kept {
	choices := []sim.Kept{sim.Nothing, sim.Nothing, sim.NewestName, 20, 50, 80, sim.Everything}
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
				afterFirst(errorfs.OpCreate, ".log", h.rng.IntN(4)), // while it rotates the log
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
		"the manifest is unsynced": afterFirst(errorfs.OpFileSync, "MANIFEST", 0),
		"the flush has just ended": afterFirst(errorfs.OpFileSync, "MANIFEST", 4),
	} {
		t.Run(name, func(t *testing.T) { newHost(t, len(name), api.MaxResultBytes).survive(due) })
	}
}

func TestAPowerLossAtAnyStepOfTheFirstOpenLeavesAStoreThatWorks(t *testing.T) {
	t.Parallel()
	for _, kept := range []sim.Kept{sim.NewestName, 50} {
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
	var marked bool
	h.disk.Before((&testkit.Steps{
		Before: func(step errorfs.Op) { marked = marked || strings.Contains(step.Path, "marker.current") },
		Drops:  func(path string) bool { return marked && filepath.Base(path) == "state" },
	}).Hook)
	must(t, open(t, simulatedDir, engine.Options{}.WithDisk(h.disk)).Close())

	_, err := h.run(afterOpen(20), sim.Nothing)
	must(t, err)
	h.survive()
}

func TestALogThatIsNotSyncedIsCaughtLosingAnswers(t *testing.T) {
	t.Parallel()
	h := newHost(t, 0, 100)
	h.drops = isLog
	_, err := h.run(afterOpen(100), sim.Nothing)
	must(t, err)
	if _, err := h.run(afterOpen(0), sim.Nothing); !errors.Is(err, errAnswerLost) {
		t.Errorf("got %v, want a lost answer", err)
	}
}
