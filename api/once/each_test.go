package once_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
)

// job is a message that carries its own Op and function.
type job struct {
	index int
	op    once.Op
	fn    work
}

// jobs returns n messages, with the keys m0, m1 and so on.
func jobs(n int, fn work) []job {
	batch := make([]job, n)
	for i := range batch {
		batch[i] = job{op: once.Op{Key: fmt.Sprint("m", i)}, fn: fn}
	}
	return batch
}

func doJobs(ctx context.Context, store *api.Store, batch []job, window int, options ...once.Option[int64]) iter.Seq2[job, once.Outcome[int64]] {
	for i := range batch {
		batch[i].index = i
	}
	return once.DoEach(ctx, store, batch, window, func(j job) once.Op { return j.op },
		func(ctx context.Context, j job) (int64, error) { return j.fn(ctx) }, options...)
}

// each returns the outcomes in the order of the batch, and checks that every message has exactly one.
func (w *world) each(ctx context.Context, store *api.Store, batch []job, window int, options ...once.Option[int64]) []outcome {
	w.Helper()
	got, counts := make([]outcome, len(batch)), make([]int, len(batch))
	for j, o := range doJobs(ctx, store, batch, window, options...) {
		got[j.index] = outcome{o.Result, o.Err}
		counts[j.index]++
	}
	if slices.ContainsFunc(counts, func(n int) bool { return n != 1 }) {
		w.Fatalf("the messages had %v outcomes", counts)
	}
	return got
}

// wantUntouched checks that these messages were not started because of cause, and have no record.
func (w *world) wantUntouched(got []outcome, cause error) {
	w.Helper()
	for _, o := range got {
		w.wantCode(o, once.NotRun)
		if !errors.Is(o.err, once.ErrNotStarted) || !errors.Is(o.err, cause) {
			w.Fatalf("got %v, want it not started because of %v", o.err, cause)
		}
		w.wantState(o.Key, api.StateAbsent)
	}
}

func TestEachClaimsOnlyItsWindow(t *testing.T) {
	for window, want := range map[int]int{0: once.DefaultWindow, 1: 1, 7: 7, once.MaxWindow: 40} {
		inWorld(t, func(w *world) {
			done := make(chan []outcome, 1)
			go func() { done <- w.each(w.Context(), w.store, jobs(40, w.slowly(time.Second)), window) }()
			time.Sleep(time.Second / 2)
			for finished := 0; finished < 40; finished += want {
				page, err := w.store.List(w.Context(), api.List{State: api.StatePending})
				if err != nil || len(page.Records) != min(want, 40-finished) {
					w.Errorf("window %d: after %d messages, %d keys are claimed: %v", window, finished, len(page.Records), err)
				}
				time.Sleep(time.Second)
			}
			for _, o := range <-done {
				w.wantCode(o, "")
			}
			w.wantEffects(40)
		})
	}
}

func TestEachYieldsAnOutcomeAsSoonAsItIsKnown(t *testing.T) {
	inWorld(t, func(w *world) {
		batch := jobs(4, w.slowly(time.Second))
		batch[0].fn = w.slowly(time.Minute)
		batch[1].op = batch[0].op // It must neither fill the window nor give up after Op.Wait.
		var got []string
		began := time.Now()
		for j, o := range doJobs(w.Context(), w.store, batch, 2) {
			w.wantState(o.Key, api.StateCommitted)
			got = append(got, fmt.Sprint(j.index, " ", time.Since(began), " ", o.Replayed))
		}
		if want := []string{"2 1s false", "3 2s false", "0 1m0s false", "1 1m0s true"}; !slices.Equal(got, want) {
			w.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestEachTakesMessagesOfOneKeyOrStepInOrder(t *testing.T) {
	inWorld(t, func(w *world) {
		rows := []struct {
			op       once.Op
			fn       work
			code     once.Code
			replayed bool
		}{
			{once.Op{Key: "a"}, failing(once.DidNotRun(errTimeout)), once.NotRun, false},
			{once.Op{Key: "a", Namespace: api.DefaultNamespace}, w.slowly(time.Minute), "", false},
			{once.Op{Key: "a"}, w.charge, "", true},
			{once.Op{Key: "a", Input: 1}, w.charge, once.Mismatch, false},
			{once.Op{Key: "a", Namespace: "other"}, w.charge, "", false},
			{once.Op{Key: "b", Step: "s"}, failing(once.Final(errTimeout)), once.Failed, false},
			{once.Op{Key: "c", Step: "s"}, w.slowly(time.Minute), "", false},
			{once.Op{Key: "c", Step: "s"}, w.charge, "", true},
			{once.Op{Key: "d", Step: "s"}, w.charge, "", true},
			{once.Op{Step: "s"}, w.charge, "", true},
			{once.Op{Key: "e", Step: "s", Input: 1}, w.charge, once.StepHeld, false},
			{once.Op{Key: "f"}, w.chargeThen(errTimeout), once.InDoubt, false},
			{once.Op{Key: "f"}, w.charge, once.InDoubt, false},
			{once.Op{}, w.charge, once.Invalid, false},
		}
		var batch []job
		for _, row := range rows {
			batch = append(batch, job{op: row.op, fn: row.fn})
		}
		for i, o := range w.each(w.Context(), w.store, batch, 0) {
			if once.CodeOf(o.err) != rows[i].code || o.Replayed != rows[i].replayed {
				w.Errorf("message %d: got %+v, %v", i, o.Result, o.err)
			}
		}
		w.wantEffects(4)
	})
}

func TestEachKeepsTheOrderWithAWindowOfOne(t *testing.T) {
	inWorld(t, func(w *world) {
		batch := jobs(5, w.charge)
		batch[1].op, batch[3].op = batch[0].op, batch[0].op
		var order []int
		for j := range doJobs(w.Context(), w.store, batch, 1) {
			order = append(order, j.index)
		}
		if !slices.Equal(order, []int{0, 1, 2, 3, 4}) {
			w.Fatalf("the order was %v", order)
		}
	})
}

func TestEachStopsWhenItsContextEnds(t *testing.T) {
	inWorld(t, func(w *world) {
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		batch := jobs(6, w.slowly(time.Minute))
		batch[0].op.Detach = true
		got := w.each(ctx, w.store, batch, 2)
		w.wantRun(got[0], 1)
		w.wantCode(got[1], once.InDoubt)
		w.wantUntouched(got[2:], context.DeadlineExceeded)

		w.wantUntouched(w.each(ctx, w.store, batch[2:], 2), context.DeadlineExceeded)
		w.wantEffects(1)
	})
}

func TestEachStopsWhenTheStoreIsSilent(t *testing.T) {
	for code, down := range map[once.Code]func(api.Op) bool{once.Unavailable: is[api.Claim], once.Unrecorded: is[api.Commit]} {
		inWorld(t, func(w *world) {
			got := w.each(w.Context(), w.link(down), jobs(9, w.charge), 2)
			w.wantCode(got[0], code)
			w.wantCode(got[1], code)
			w.wantUntouched(got[2:], once.ErrNotStarted)
			if !strings.Contains(got[8].err.Error(), "the link is down") {
				w.Fatalf("the error does not say why: %v", got[8].err)
			}
		})
	}
}

func TestEachGoesOnAfterTheStoreRefusesAMessage(t *testing.T) {
	inWorld(t, func(w *world) {
		if _, err := w.store.Admin().SetPolicy(w.Context(), api.SetPolicy{Namespace: "brief", MaxTTL: new(time.Minute)}); err != nil {
			w.Fatal(err)
		}
		batch := jobs(2, w.charge)
		batch[0].op.Namespace = "brief"
		got := w.each(w.Context(), w.store, batch, 1)
		w.wantCode(got[0], once.Unavailable)
		w.wantRun(got[1], 1)
	})
}

func TestEachFinishesItsWindowWhenTheLoopIsLeft(t *testing.T) {
	for _, panics := range []bool{false, true} {
		inWorld(t, func(w *world) {
			batch := jobs(3, w.slowly(time.Minute))
			batch[0].fn = w.charge
			func() {
				defer func() { _ = recover() }()
				for range doJobs(w.Context(), w.store, batch, 2) {
					if panics {
						panic("in the loop's body")
					}
					break
				}
			}()
			w.wantState("m1", api.StateCommitted)
			w.wantState("m2", api.StateAbsent)
		})
	}
}

func explode(context.Context) (int64, error) { panic(errTimeout) }

func TestEachPassesAPanicOnAfterTheOtherOutcomes(t *testing.T) {
	inWorld(t, func(w *world) {
		batch := jobs(4, w.slowly(time.Minute))
		batch[0].fn = explode
		var got []outcome
		defer func() {
			err, _ := recover().(error)
			if !errors.Is(err, errTimeout) || !strings.Contains(err.Error(), "once_test.explode") || len(got) != 3 {
				w.Fatalf("got %d outcomes and the panic %v", len(got), err)
			}
			w.wantState("m0", api.StateInDoubt)
			w.wantRun(got[0], 1)
			w.wantUntouched(got[1:], once.ErrNotStarted)
		}()
		for _, o := range doJobs(w.Context(), w.store, batch, 2) {
			got = append(got, outcome{o.Result, o.Err})
		}
	})
}

func TestEachExitsTheCallersGoroutineIfAFunctionExitsItsOwn(t *testing.T) {
	inWorld(t, func(w *world) {
		var exited, returned atomic.Bool
		go func() {
			defer exited.Store(true)
			w.each(w.Context(), w.store, jobs(1, func(context.Context) (int64, error) { runtime.Goexit(); return 0, nil }), 0)
			returned.Store(true)
		}()
		synctest.Wait()
		if !exited.Load() || returned.Load() {
			w.Fatalf("exited: %t, returned: %t", exited.Load(), returned.Load())
		}
		w.wantState("m0", api.StateInDoubt)
	})
}

func TestEachReconciles(t *testing.T) {
	inWorld(t, func(w *world) {
		w.each(w.Context(), w.store, jobs(2, failing(errTimeout)), 0)
		time.Sleep(once.DefaultSettle)
		got := w.each(w.Context(), w.store, jobs(2, w.charge), 0, once.Reconcile(func(_ context.Context, r api.Record) (int64, error) {
			if r.Key == "m0" {
				return 99, nil
			}
			return 0, once.DidNotRun(errors.New("no trace"))
		}))
		w.wantReplay(got[0], 99)
		w.wantRun(got[1], 1)
	})
}

func TestEachRefusesBadArguments(t *testing.T) {
	inWorld(t, func(w *world) {
		got := slices.Concat(
			w.each(w.Context(), w.store, jobs(2, w.charge), -1),
			w.each(w.Context(), w.store, jobs(2, w.charge), once.MaxWindow+1),
			w.each(w.Context(), nil, jobs(2, w.charge), 0),
			w.each(w.Context(), w.store, nil, 0),
		)
		for _, o := range once.DoEach[int, int64](w.Context(), w.store, []int{1}, 0, nil, nil) {
			got = append(got, outcome{o.Result, o.Err})
		}
		if len(got) != 7 {
			w.Fatalf("got %d outcomes, want 7", len(got))
		}
		for _, o := range got {
			w.wantCode(o, once.Invalid)
		}
		w.wantEffects(0)
	})
}
