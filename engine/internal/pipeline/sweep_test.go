package pipeline

import (
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/engine/internal/state"
	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/proto/clock"
)

// These are what an entry costs on the fake clock. They are about those of a cluster on loopback.
const (
	entryCost  = time.Millisecond
	opCost     = 20 * time.Microsecond
	recordCost = 10 * time.Microsecond // for each that it may sweep

	backlog = 10_000
)

// costlyLog applies entries to a machine, and takes a time that follows from their contents.
type costlyLog struct {
	machine *state.Machine
	noSpace atomic.Bool
}

func (*costlyLog) Now() (clock.Time, error) { return clock.Of(time.Now()), nil }
func (*costlyLog) Confirm() error           { return nil }
func (*costlyLog) Version() rules.Version   { return rules.Latest }
func (l *costlyLog) NoSpace() (bool, int)   { return l.noSpace.Load(), 0 }

func (l *costlyLog) Append(entry state.Entry) ([][]api.Result, error) {
	time.Sleep(entryCost + time.Duration(len(slices.Concat(entry.Batches...)))*opCost + time.Duration(entry.Sweep)*recordCost)
	entry.Index = l.machine.Position().Index + 1
	return l.machine.Apply(entry)
}

// massExpiry is a pipeline whose sweep has just fallen due, with a backlog of records.
type massExpiry struct {
	*Pipeline
	t    *testing.T
	log  *costlyLog
	keys int
}

func withMassExpiry(t *testing.T, test func(*testing.T, *massExpiry)) {
	synctest.Test(t, func(t *testing.T) {
		fatal, logger := disk.NewFatal(), slog.New(slog.DiscardHandler)
		machine, err := state.Open(state.Config{Dir: "state", FS: vfs.NewMem(), Create: true, Fatal: fatal, Logger: logger})
		if err != nil {
			t.Fatal(err)
		}
		defer machine.Close()
		e := &massExpiry{t: t, log: &costlyLog{machine: machine}}
		if _, err := machine.Apply(state.Entry{Index: 1, Stamp: 1, Batches: [][]api.Op{e.marks(backlog)}}); err != nil {
			t.Fatal(err)
		}
		e.Pipeline = New(Config{Log: e.log, Machine: machine, Fatal: fatal, Logger: logger, Writers: 1, Readers: 1})
		defer e.Close()
		test(t, e)
	})
}

func (e *massExpiry) marks(count int) (ops []api.Op) {
	for range count {
		e.keys++
		ops = append(ops, api.Mark{Namespace: "n", Key: fmt.Sprint(e.keys), Attempt: "a", TTL: time.Hour})
	}
	return ops
}

func (e *massExpiry) due() bool { return e.sweepDue(clock.Of(time.Now())) }

// write marks new keys in one call, and returns how long that took.
func (e *massExpiry) write(count int) time.Duration {
	began := time.Now()
	if _, err := e.Execute(e.t.Context(), e.marks(count)); err != nil {
		e.t.Fatal(err)
	}
	return time.Since(began)
}

func TestAMassExpiryYieldsToCallersAndStillEnds(t *testing.T) {
	for name, load := range map[string]struct {
		ops    int
		think  time.Duration
		within time.Duration
	}{
		"a light load":  {1, 7 * time.Millisecond, 3 * time.Second},
		"a lone caller": {1, 0, 3 * time.Second},
		"a full load":   {api.MaxBatchOps, 0, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			withMassExpiry(t, func(t *testing.T, e *massExpiry) {
				began, usual := time.Now(), entryCost+time.Duration(load.ops)*opCost
				if load.ops == 1 {
					e.write(1)
					time.Sleep(sweepDelay - time.Since(began)) // until the background job starts
				}
				var took []time.Duration
				for e.due() && time.Since(began) < load.within {
					took = append(took, e.write(load.ops))
					time.Sleep(load.think)
				}
				slices.Sort(took)
				if p50, worst := took[len(took)/2], took[len(took)-1]; p50 > 2*usual || worst > 5*usual {
					t.Errorf("a write usually takes %s; now its median is %s, and the worst took %s", usual, p50, worst)
				}
				if written := len(took) * load.ops; e.due() || written > backlog-backlog/20 {
					t.Errorf("after %s and %d writes, the sweep is still due (%t) or was outrun", time.Since(began), written, e.due())
				}
			})
		})
	}
}

func TestTheSweepDoesNotRestWithNoCallersOrNoSpace(t *testing.T) {
	const steps = backlog/quietStep + 1
	for _, noSpace := range []bool{false, true} {
		withMassExpiry(t, func(t *testing.T, e *massExpiry) {
			if e.log.noSpace.Store(noSpace); noSpace {
				e.write(1)
			}
			time.Sleep(sweepDelay + steps*(entryCost+quietStep*recordCost))
			synctest.Wait()
			if e.due() {
				t.Errorf("with no space (%t), the sweep has not ended", noSpace)
			}
		})
	}
}

func TestAnEntrySweepsInProportionToWhatItCanSettle(t *testing.T) {
	withMassExpiry(t, func(t *testing.T, e *massExpiry) {
		now := clock.Of(time.Now())
		for want, calls := range map[int][][]api.Op{
			0:   {nil, {api.Claim{}}},
			2:   {{api.Claim{}}, {api.Commit{}}},
			5:   {{api.Mark{}, api.Release{}}, {api.Seal{}, api.Reopen{}}},
			450: {e.marks(400)},
		} {
			if got := e.sweepFor(now, calls); got != want {
				t.Errorf("an entry sweeps %d records, want %d", got, want)
			}
		}
	})
}
