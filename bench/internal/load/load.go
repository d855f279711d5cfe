// Package load calls a task from many goroutines, and measures its throughput and latency. It knows
// nothing of what the task does.
//
// A run has one of two modes. In a closed loop, each caller starts a task as soon as its last one
// has ended. At a fixed rate, task n is due n/rate seconds into the run. Its latency counts from
// then, however late it starts, so a stall is charged to every task that it held up.
//
// The package shares its processors with what it measures, so it allocates nothing for each task.
// It never cancels a task; only the context passed to [Run] does that.
package load

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/base/backoff"
)

// Limits on a [Config].
const (
	MaxCallers  = 16384
	MaxRate     = 1e8
	MaxDuration = 24 * time.Hour // applies to the warm-up too
)

// Grace is how long a run at a fixed rate goes on starting overdue tasks after its time is up.
const Grace = time.Second

// Task is one unit of work. No two tasks of a run get the same n, even counting the warm-up.
type Task func(ctx context.Context, n uint64) error

// Config describes a run.
type Config struct {
	Callers  int
	Rate     float64 // tasks a second; 0 means a closed loop
	Warmup   time.Duration
	Duration time.Duration // how long to measure, after the warm-up
}

// Check returns an error that names the first field that is out of range.
func (c Config) Check() error {
	switch {
	case c.Callers < 1 || c.Callers > MaxCallers:
		return fmt.Errorf("callers: %d is not from 1 to %d", c.Callers, MaxCallers)
	case !(c.Rate >= 0 && c.Rate <= MaxRate): // negated so that NaN is refused too
		return fmt.Errorf("rate: %g is not from 0 to %.0f", c.Rate, MaxRate)
	case c.Warmup < 0 || c.Warmup > MaxDuration:
		return fmt.Errorf("warmup: %s is not from 0s to 24h", c.Warmup)
	case c.Duration < time.Millisecond || c.Duration > MaxDuration:
		return fmt.Errorf("duration: %s is not from 1ms to 24h", c.Duration)
	case c.Rate > 0 && c.Rate*c.Duration.Seconds() < 1:
		return errors.New("rate: too low for anything to be due within the duration")
	}
	return nil
}

// Run measures task, and returns once no task is running. The first error of a
// task ends the run, as does the end of ctx.
func Run(ctx context.Context, cfg Config, task Task) (Measurement, error) {
	if err := cfg.Check(); err != nil {
		return Measurement{}, err
	}
	r := newRun(cfg, task)
	loop := r.closedLoop
	if cfg.Rate > 0 {
		loop = r.fixedRate
	}
	if err := together(ctx, cfg.Callers, loop); err != nil {
		return Measurement{}, err
	}
	return r.measurement(), nil
}

// Each runs task once for every n below count, and measures nothing. Like [Run], it ends at the
// first error or when ctx ends.
func Each(ctx context.Context, callers int, count uint64, task Task) error {
	if err := (Config{Callers: callers, Duration: MaxDuration}).Check(); err != nil {
		return err
	}
	var numbers numbers
	return together(ctx, callers, func(c *caller) error {
		for n := numbers.take(); n < count && !c.stopped(); n = numbers.take() {
			if err := task(c.ctx, n); err != nil {
				return err
			}
		}
		return nil
	})
}

// Every calls f on a goroutine of its own, at once and then at each interval. The last call has
// ended when stop returns.
func Every(interval time.Duration, f func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { backoff.Every(ctx, interval, nil, f) })
	return func() { cancel(); running.Wait() }
}

// Caller returns the number of the caller that runs a task, from zero, given the task's context.
func Caller(ctx context.Context) int { return ctx.Value(callerKey{}).(*caller).index }

// Began returns the time from which a task's latency counts, given the context that [Run] passed to
// the task. A task with several steps can use it to time the first one.
func Began(ctx context.Context) time.Time {
	return ctx.Value(callerKey{}).(*caller).began
}
