package load_test

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/bench/internal/load"
)

const ms = time.Millisecond

// run is load.Run on a fake clock.
func run(t *testing.T, cfg load.Config, task load.Task) (m load.Measurement, took time.Duration) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var err error
		if m, err = load.Run(t.Context(), cfg, task); err != nil {
			t.Fatal(err)
		}
		took = time.Since(began)
	})
	return m, took
}

func taking(d time.Duration) load.Task {
	return func(context.Context, uint64) error {
		<-time.After(d)
		return nil
	}
}

func near(t *testing.T, what string, got, want time.Duration) {
	t.Helper()
	if (got - want).Abs() > want/50 {
		t.Errorf("%s is %s, want about %s", what, got, want)
	}
}

func TestClosedLoopLeavesOutTheWarmup(t *testing.T) {
	var seen sync.Map
	cfg := load.Config{Callers: 4, Warmup: 200 * ms, Duration: time.Second}
	m, _ := run(t, cfg, func(ctx context.Context, n uint64) error {
		if _, twice := seen.LoadOrStore(n, true); twice {
			return errors.New("a number came twice")
		}
		if n < 4 {
			return taking(200*ms)(ctx, n)
		}
		return taking(2*ms)(ctx, n)
	})
	if m.Count != 2000 || m.PerSecond != 2000 || m.P50 != 2*ms || m.Max != 2*ms || m.Behind {
		t.Errorf("got %+v, want 2000 tasks of 2ms", m)
	}
	if len(m.Timeline) != 10 || m.Timeline[9] != (load.Interval{End: time.Second, PerSecond: 2000}) {
		t.Errorf("the timeline is %v", m.Timeline)
	}
}

func TestEveryStartsAtOnceAndStopWaitsForTheLastCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		stop := load.Every(100*ms, func() { time.Sleep(60 * ms); calls++ })
		time.Sleep(250 * ms)
		stop()
		if calls != 3 {
			t.Errorf("%d calls had ended, want 3", calls)
		}
	})
}

// One task in 10,000 stalls for a second. At a fixed rate, a tenth of them wait behind it.
func TestStallShowsAtAFixedRate(t *testing.T) {
	stall := func(ctx context.Context, n uint64) error {
		if n == 5000 {
			return taking(time.Second)(ctx, n)
		}
		return taking(time.Microsecond)(ctx, n)
	}
	m, _ := run(t, load.Config{Callers: 1, Rate: 1000, Duration: 10 * time.Second}, stall)
	if m.Count != 10_000 || m.Behind || m.Missed != 0 {
		t.Errorf("%d done and %d missed, behind %t; want all done in time", m.Count, m.Missed, m.Behind)
	}
	near(t, "p50", m.P50, time.Microsecond)
	near(t, "p99", m.P99, 900*ms)
	near(t, "p99.9", m.P999, 990*ms)
	near(t, "the end of the curve", m.Curve[len(m.Curve)-1].Latency, time.Second)
	if during := m.Timeline[55]; during.PerSecond != 0 {
		t.Errorf("during the stall, the timeline has %v", during)
	}
}

func TestRateThatCannotBeKept(t *testing.T) {
	// Of the 10,000 that are due, 100 a second start, until the grace is over.
	m, took := run(t, load.Config{Callers: 1, Rate: 1000, Duration: 10 * time.Second}, taking(10*ms))
	if !m.Behind || m.Count != 1100 || m.Missed != 8900 || m.PerSecond != 100 || took != 10*time.Second+load.Grace {
		t.Errorf("after %s: %d done at %g a second and %d missed, behind %t", took, m.Count, m.PerSecond, m.Missed, m.Behind)
	}
	// Without those that never started, it would be 4.95s.
	near(t, "p50", m.P50, 5400*ms)
}

func TestRateThatIsMadeUpOnlyInTheGrace(t *testing.T) {
	m, _ := run(t, load.Config{Callers: 1, Rate: 1000, Duration: time.Second}, taking(1500*time.Microsecond))
	if !m.Behind || m.Missed != 0 || m.Count != 1000 {
		t.Errorf("%d done and %d missed, behind %t", m.Count, m.Missed, m.Behind)
	}
}

func TestBeganIsWhenTheTaskWasDue(t *testing.T) {
	var began []time.Time
	run(t, load.Config{Callers: 1, Rate: 100, Duration: 20 * ms}, func(ctx context.Context, n uint64) error {
		began = append(began, load.Began(ctx))
		return taking(50*ms)(ctx, n)
	})
	if len(began) != 2 || began[1].Sub(began[0]) != 10*ms {
		t.Errorf("the tasks began at %v, want two, 10ms apart", began)
	}
}

func TestTasksInFlightAreNotCancelled(t *testing.T) {
	m, _ := run(t, load.Config{Callers: 2, Duration: time.Second}, func(ctx context.Context, _ uint64) error {
		<-time.After(time.Minute)
		return ctx.Err()
	})
	if m.Count != 2 || m.Elapsed != time.Minute {
		t.Errorf("%d tasks in %s, want 2 in a minute", m.Count, m.Elapsed)
	}
}

func TestErrorOrCancellationEndsTheRun(t *testing.T) {
	broken := errors.New("broken")
	for _, rate := range []float64{0, 1} {
		for _, byContext := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithCancelCause(t.Context())
				defer cancel(nil)
				began := time.Now()
				_, err := load.Run(ctx, load.Config{Callers: 64, Rate: rate, Duration: time.Hour}, func(ctx context.Context, n uint64) error {
					switch {
					case n == 2 && byContext:
						cancel(broken)
					case n == 2:
						return broken
					}
					return taking(ms)(ctx, n)
				})
				if took := time.Since(began); !errors.Is(err, broken) || took > 3*time.Second {
					t.Errorf("at rate %g: %v after %s", rate, err, took)
				}
			})
		}
	}
}

func TestBadConfigIsRefused(t *testing.T) {
	for _, cfg := range []load.Config{
		{Duration: time.Second},
		{Callers: load.MaxCallers + 1, Duration: time.Second},
		{Callers: 1},
		{Callers: 1, Duration: time.Second, Warmup: -1},
		{Callers: 1, Duration: time.Second, Rate: math.NaN()},
		{Callers: 1, Duration: time.Second, Rate: 0.5},
	} {
		if _, err := load.Run(t.Context(), cfg, taking(0)); err == nil {
			t.Errorf("%+v was run", cfg)
		}
	}
}

func TestEachRunsEveryNumberOnce(t *testing.T) {
	runs := make([]atomic.Int32, 1000)
	if err := load.Each(t.Context(), 7, uint64(len(runs)), func(_ context.Context, n uint64) error {
		runs[n].Add(1)
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	for n := range runs {
		if got := runs[n].Load(); got != 1 {
			t.Fatalf("%d ran %d times", n, got)
		}
	}
}

// BenchmarkOverhead reports what the generator costs for each task.
func BenchmarkOverhead(b *testing.B) {
	for b.Loop() {
		m, err := load.Run(b.Context(), load.Config{Callers: 256, Duration: 200 * ms}, func(context.Context, uint64) error { return nil })
		if err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(float64(time.Second)/m.PerSecond, "ns/task")
	}
}
