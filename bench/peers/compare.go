package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/onceward/onceward/bench/internal/load"
	"github.com/onceward/onceward/bench/peers/internal/report"
	"github.com/onceward/onceward/bench/peers/internal/system"
)

// overrun is how far a measurement may run past its duration before it is given up as stuck.
const overrun = time.Minute

// comparison is a run in progress.
type comparison struct {
	options
	progress  io.Writer
	workspace *system.Workspace
	report    report.Report
}

func compare(ctx context.Context, opts options, progress io.Writer) (_ *report.Report, err error) {
	c := comparison{options: opts, progress: progress, report: report.Report{
		Began: time.Now().UTC().Truncate(time.Second),
		Settings: report.Settings{
			Rounds: opts.rounds, Warmup: opts.warmup.Seconds(), Duration: opts.duration.Seconds(), Keys: opts.keys, Delay: ms(opts.delay),
		},
	}}
	if err := c.openWorkspace(); err != nil {
		return nil, fmt.Errorf("--dir: %w", err)
	}
	defer func() { err = errors.Join(err, c.workspace.Close()) }()
	c.workspace.RoundTrip = opts.delay
	if err := c.prepare(ctx); err != nil {
		return nil, err
	}
	for round := range c.rounds {
		for _, i := range order(len(c.systems), round, c.rounds) {
			if err := c.measureSystem(ctx, i, round+1); err != nil {
				return nil, fmt.Errorf("%s: %w", c.systems[i].Name, err)
			}
		}
	}
	return &c.report, nil
}

func (c *comparison) openWorkspace() error {
	dir, err := filepath.Abs(c.dir)
	if err != nil {
		return err
	}
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return err
	}
	c.report.Machine = report.ThisMachine(dir)
	if kind := c.report.Machine.Filesystem; kind == "tmpfs" || kind == "ramfs" {
		fmt.Fprintf(c.progress, "warning: %s is a %s, where a sync does nothing; give --dir a directory on a disk\n", dir, kind)
	}
	c.workspace, err = system.NewWorkspace(dir)
	return err
}

// prepare builds or finds each system's programs, and drops the systems that this machine cannot
// run. Afterwards c.systems and c.report.Systems have the same indexes.
func (c *comparison) prepare(ctx context.Context) error {
	var ready []system.System
	for _, s := range c.systems {
		if err := ctx.Err(); err != nil {
			return err
		}
		fmt.Fprintln(c.progress, "preparing", s.Name)
		err := s.Prepare(ctx, c.workspace)
		if unavailable, ok := errors.AsType[*system.UnavailableError](err); ok {
			fmt.Fprintf(c.progress, "skipping %s: %s\n", s.Name, unavailable.Reason)
			c.report.Skipped = append(c.report.Skipped, report.Skipped{System: s.Name, Reason: unavailable.Reason})
			continue
		}
		if err != nil {
			return fmt.Errorf("%s: %w", s.Name, err)
		}
		ready = append(ready, s)
		c.report.Systems = append(c.report.Systems, report.System{Description: s.Description})
	}
	c.systems = ready
	if len(ready) == 0 {
		return errors.New("every system was skipped")
	}
	return nil
}

// order returns the order in which n systems run in a round. It rotates from round to round, by
// steps that give each system an early, a middle and a late turn.
func order(n, round, rounds int) (indexes []int) {
	first := round * max(n, rounds) / rounds
	for i := range n {
		indexes = append(indexes, (first+i)%n)
	}
	return indexes
}

// measureSystem starts system i on an empty directory, measures it, and removes it. Only one system
// runs at a time, so none pays for another's background work.
func (c *comparison) measureSystem(ctx context.Context, i, round int) (err error) {
	instance, err := c.systems[i].Start(ctx, c.workspace)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, instance.Close()) }()
	c.report.Systems[i].Version = instance.Version

	// Flush the dirty pages left by the previous system and by this one's set-up, so that writing
	// them does not slow the measurement.
	syscall.Sync()

	tasks := workload{store: instance, count: c.keys}
	for _, work := range c.work {
		task, err := tasks.task(ctx, work)
		if err != nil {
			return err
		}
		sample, err := c.measure(ctx, work, task)
		if err != nil {
			return fmt.Errorf("%s: %w", work, err)
		}
		sample.System, sample.Round = c.systems[i].Name, round
		c.report.Samples = append(c.report.Samples, sample)
		fmt.Fprintf(c.progress, "round %d/%d  %-17s  %-12s  %8.0f/s  p50 %7.3f ms  p99 %7.3f ms\n",
			round, c.rounds, sample.System, work, sample.PerSecond, sample.P50, sample.P99)
	}
	return nil
}

func (c *comparison) measure(ctx context.Context, work report.Work, task load.Task) (report.Sample, error) {
	// Use a timer and not a deadline, because some clients would send a deadline with every
	// request.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stuck := time.AfterFunc(c.warmup+c.duration+overrun, func() { cancel(errors.New("the system stopped answering")) })
	defer stuck.Stop()

	runtime.GC()
	m, err := load.Run(ctx, c.load(work), task)
	if err != nil {
		return report.Sample{}, err
	}
	if m.Count == 0 {
		return report.Sample{}, errors.New("nothing was measured; raise --duration")
	}
	return report.Sample{
		Work: work, Count: m.Count, PerSecond: m.PerSecond,
		P50: ms(m.P50), P90: ms(m.P90), P99: ms(m.P99), P999: ms(m.P999), Max: ms(m.Max),
	}, nil
}

func ms(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
