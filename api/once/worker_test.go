package once_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
)

var errNoTrace = once.DidNotRun(errors.New("the bank has no such charge"))

type finder = func(context.Context, api.Record) (int64, error)

func (w *world) worker(store *api.Store, opts once.WorkerOptions, find finder) *once.Worker {
	opts.Namespace, opts.Logger = api.DefaultNamespace, slog.New(slog.DiscardHandler)
	worker, err := once.NewWorker(store, opts, find)
	if err != nil {
		w.Fatal(err)
	}
	return worker
}

// inBackground runs a worker until stop is called.
func (w *world) inBackground(worker *once.Worker) (stop func()) {
	ctx, cancel := context.WithCancel(w.Context())
	var running sync.WaitGroup
	running.Go(func() { worker.Run(ctx) })
	return func() { cancel(); running.Wait() }
}

func (w *world) doubt(op once.Op) api.Record {
	w.Helper()
	w.wantCode(w.do(op, failing(errTimeout)), once.InDoubt)
	return w.wantState(op.Key, api.StateInDoubt)
}

func (w *world) wantLeft(worker *once.Worker, want int) {
	w.Helper()
	if left, err := worker.Pass(w.Context()); left != want || err != nil {
		w.Fatalf("the pass left %d keys, %v; want %d", left, err, want)
	}
}

func TestAWorkerSettlesEachKeyAsItFindsIt(t *testing.T) {
	inWorld(t, func(w *world) {
		declined := errors.New("declined")
		answers := map[string]error{"done": nil, "final": once.Final(declined), "not run": errNoTrace, "unknown": errTimeout, "transient": once.Transient(errTimeout)}
		op := func(key string) once.Op {
			return once.Op{Key: key, Step: key + "/pay", Input: key, Note: "order 7", TTL: time.Hour}
		}
		before := map[string]api.Record{}
		for key := range answers {
			before[key] = w.doubt(op(key))
		}
		var reports sync.Map
		worker := w.worker(w.store, once.WorkerOptions{Report: func(r api.Record, err error) { reports.Store(r.Key, once.CodeOf(err)) }},
			func(ctx context.Context, r api.Record) (int64, error) {
				if grant, _ := once.GrantFrom(ctx); grant.Key != r.Key {
					w.Errorf("the grant of %s is %+v", r.Key, grant)
				}
				return 7, answers[r.Key]
			})
		time.Sleep(once.DefaultSettle - time.Second)
		w.wantLeft(worker, 3)
		time.Sleep(2 * time.Second)
		w.wantLeft(worker, 2)

		for key, want := range map[string]once.Code{"done": "", "final": once.Failed, "not run": once.NotRun, "unknown": once.InDoubt} {
			if got, _ := reports.Load(key); got != want {
				w.Errorf("%s was reported as %q", key, got)
			}
		}
		if r := w.wantState("unknown", api.StateInDoubt); r.Token != before["unknown"].Token || r.Note != before["unknown"].Note {
			w.Errorf("asking has changed the record to %+v", r)
		}
		if r := w.wantState("not run", api.StateReleased); !strings.HasPrefix(r.Note, "order 7\nin doubt") || !strings.HasSuffix(r.Note, "no such charge") || r.TTL != time.Hour {
			w.Errorf("the released record is %+v", r)
		}
		for key, last := range map[string]api.EventOp{"done": api.EventCommit, "final": api.EventCommit, "not run": api.EventRelease} {
			page, _ := w.store.History(w.Context(), api.History{Key: key})
			if n := len(page.Events); n != 4 || page.Events[2].Op != api.EventReconcile || page.Events[3].Op != last {
				w.Errorf("the history of %s is %+v", key, page.Events)
			}
		}
		w.wantReplay(w.do(op("done"), w.charge), 7)
		if got := w.do(op("final"), w.charge); !errors.Is(got.err, declined) {
			w.Errorf("got %v", got.err)
		}
		w.wantRun(w.do(once.Op{Key: "another card", Step: "final/pay"}, w.charge), 1)
		w.wantRun(w.do(op("not run"), w.charge), 2)
	})
}

func TestAWorkerGoesOldestFirstHoweverManyThereAre(t *testing.T) {
	defer once.SetMaxSorted(3)()
	inWorld(t, func(w *world) {
		var want, got []string
		for i := range 20 {
			want = append(want, w.doubt(once.Op{Key: fmt.Sprint(i * 7 % 20)}).Key)
			time.Sleep(time.Second)
		}
		w.wantLeft(w.worker(w.store, once.WorkerOptions{Concurrency: 1}, func(_ context.Context, r api.Record) (int64, error) {
			got = append(got, r.Key)
			return 0, errTimeout
		}), 20)
		if !slices.Equal(got, want) {
			w.Errorf("it asked about %v, want %v", got, want)
		}
	})
}

func TestAWorkerBoundsItsQuestionsInNumberAndInTime(t *testing.T) {
	inWorld(t, func(w *world) {
		for i := range 9 {
			w.doubt(once.Op{Key: fmt.Sprint(i)})
		}
		began := time.Now()
		w.wantLeft(w.worker(w.store, once.WorkerOptions{Concurrency: 3}, func(ctx context.Context, _ api.Record) (int64, error) {
			<-ctx.Done()
			return 0, ctx.Err()
		}), 9)
		if took := time.Since(began); took != 3*once.DefaultFindTimeout {
			w.Errorf("it took %s", took)
		}
	})
}

func TestARunningWorkerBacksOffAndOutlastsAnOutage(t *testing.T) {
	inWorld(t, func(w *world) {
		var down, known atomic.Bool
		var asked atomic.Int64
		defer w.inBackground(w.worker(w.link(func(api.Op) bool { return down.Load() }), once.WorkerOptions{}, func(context.Context, api.Record) (int64, error) {
			if asked.Add(1); known.Load() {
				return 7, nil
			}
			return 0, errTimeout
		}))()
		w.doubt(once.Op{Key: "k"})
		// The points are at 5, 10, 20, 40, 80, 160, 300 and 320 s, and then at each ten minutes.
		for _, step := range []struct {
			after time.Duration
			asked int64
		}{{4 * time.Second, 0}, {26 * time.Second, 3}, {5 * time.Minute, 8}, {time.Hour, 14}} {
			if time.Sleep(step.after); asked.Load() != step.asked {
				w.Fatalf("it has asked %d times, want %d", asked.Load(), step.asked)
			}
		}
		down.Store(true)
		known.Store(true)
		time.Sleep(time.Hour)
		down.Store(false)
		time.Sleep(11 * time.Minute)
		w.wantState("k", api.StateCommitted)
	})
}

func TestSeveralWorkersSettleEachKeyOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		for i := range 40 {
			w.doubt(once.Op{Key: fmt.Sprint(i)})
		}
		var settled atomic.Int64
		opts := once.WorkerOptions{Settle: time.Minute, Report: func(_ api.Record, err error) {
			if once.CodeOf(err) != once.InDoubt {
				settled.Add(1)
			}
		}}
		for n := range int64(5) {
			defer w.inBackground(w.worker(w.store, opts, func(_ context.Context, r api.Record) (int64, error) {
				if time.Sleep(time.Second); len(r.Key) == 1 {
					return 0, errNoTrace
				}
				return n, nil
			}))()
		}
		time.Sleep(5 * time.Minute)
		page, err := w.store.List(w.Context(), api.List{})
		if err != nil || settled.Load() != 40 || slices.ContainsFunc(page.Records, func(r api.Record) bool { return r.Attempts != 2 || !r.InDoubtSince.IsZero() }) {
			w.Errorf("%d settlements left %+v, %v", settled.Load(), page.Records, err)
		}
	})
}

// In each case the first question finds no trace, long after the doubt began, and the work then shows life.
func TestAWorkerReleasesNothingOnAStaleFinding(t *testing.T) {
	for name, test := range map[string]struct {
		meanwhile func(w *world, r api.Record)
		second    error
		want      api.State
	}{
		"the holder renews": {func(w *world, r api.Record) { w.must(api.Renew{Key: r.Key, Token: r.Token}) }, errNoTrace, api.StatePending},
		"it renews, and falls silent again": {func(w *world, r api.Record) {
			w.must(api.Renew{Key: r.Key, Token: r.Token})
			w.must(api.Abandon{Key: r.Key, Token: r.Token})
		}, errNoTrace, api.StateInDoubt},
		"the work is rerun":  {func(w *world, r api.Record) { w.doubt(once.Op{Key: r.Key, Rerun: true}) }, errNoTrace, api.StateInDoubt},
		"its effect appears": {func(*world, api.Record) {}, nil, api.StateCommitted},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				doubted := w.doubt(once.Op{Key: "k"})
				time.Sleep(time.Hour)
				w.worker(w.store, once.WorkerOptions{}, func(ctx context.Context, r api.Record) (int64, error) {
					if grant, _ := once.GrantFrom(ctx); grant.Token != doubted.Token {
						return 7, test.second
					}
					test.meanwhile(w, r)
					return 0, errNoTrace
				}).Key(w.Context(), "k")
				synctest.Wait()
				w.wantState("k", test.want)
			})
		})
	}
}

func TestAFindingThatCannotBeRecordedIsNotReportedAsSettled(t *testing.T) {
	for _, finding := range []error{nil, once.Final(errTimeout), errNoTrace} {
		inWorld(t, func(w *world) {
			w.doubt(once.Op{Key: "k"})
			time.Sleep(time.Hour)
			link := w.link(func(op api.Op) bool { return is[api.Commit](op) || is[api.Release](op) })
			w.wantLeft(w.worker(link, once.WorkerOptions{}, func(context.Context, api.Record) (int64, error) { return 7, finding }), 1)
		})
	}
}

func TestAWorkerRefusesBadOptions(t *testing.T) {
	inWorld(t, func(w *world) {
		for mention, opts := range map[string]once.WorkerOptions{
			"namespace: required": {}, "concurrency": {Namespace: "n", Concurrency: 257}, "settle": {Namespace: "n", Settle: -1}, "timeout": {Namespace: "n", Timeout: 1},
		} {
			_, err := once.NewWorker(w.store, opts, func(context.Context, api.Record) (int64, error) { return 0, nil })
			if once.CodeOf(err) != once.Invalid || !strings.Contains(err.Error(), mention) {
				w.Errorf("got %v, want %s", err, mention)
			}
		}
	})
}
