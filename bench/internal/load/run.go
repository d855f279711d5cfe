package load

import (
	"math"
	"runtime"
	"sync/atomic"
	"time"
)

// run is the state of one call of Run. Its times are durations since start.
type run struct {
	Config
	task    Task
	start   time.Time
	end     time.Duration
	numbers numbers
	tallies []*tally

	// At a fixed rate, the measured tasks are those from first up to, but not including, limit.
	first, limit uint64
	overdue      atomic.Uint64 // how many of those started after the end
}

func newRun(cfg Config, task Task) *run {
	r := &run{Config: cfg, task: task, end: cfg.Warmup + cfg.Duration}
	r.first, r.limit = r.dueBefore(cfg.Warmup), r.dueBefore(r.end)
	for range min(cfg.Callers, runtime.GOMAXPROCS(0)) {
		r.tallies = append(r.tallies, newTally(cfg.Duration))
	}
	r.start = time.Now()
	return r
}

func (r *run) now() time.Duration { return time.Since(r.start) }

func (r *run) due(n uint64) time.Duration {
	return time.Duration(float64(n) * float64(time.Second) / r.Rate)
}

func (r *run) dueBefore(t time.Duration) uint64 {
	return uint64(math.Ceil(float64(t) * r.Rate / float64(time.Second)))
}

// closedLoop measures the tasks that end after the warm-up. Choosing them by when they start would
// miss a stall that began during the warm-up. Each caller has at least one task measured, however
// short the run is.
func (r *run) closedLoop(c *caller) error {
	tally := r.tallies[c.index%len(r.tallies)]
	for began := r.now(); !c.stopped(); {
		c.began = r.start.Add(began)
		if err := r.task(c.ctx, r.numbers.take()); err != nil {
			return err
		}
		ended := r.now()
		if ended > r.Warmup {
			tally.record(ended-r.Warmup, ended-began)
		}
		began = ended
		if began >= r.end {
			break
		}
	}
	return nil
}

// fixedRate measures the tasks that are due after the warm-up. A caller runs every due task whose
// number it takes, so the tasks that never start are the last ones. chargeMissed relies on that.
func (r *run) fixedRate(c *caller) error {
	tally := r.tallies[c.index%len(r.tallies)]
	for now := r.now(); now < r.end+Grace; {
		n := r.numbers.take()
		if n >= r.limit || !c.sleep(r.due(n)-now) {
			break
		}
		due, overdue := r.due(n), now > r.end
		c.began = r.start.Add(due)
		if err := r.task(c.ctx, n); err != nil {
			return err
		}
		now = r.now()
		if n >= r.first {
			tally.record(now-r.Warmup, now-due)
			if overdue {
				r.overdue.Add(1)
			}
		}
	}
	return nil
}
