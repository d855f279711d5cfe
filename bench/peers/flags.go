package main

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/onceward/onceward/bench/internal/load"
	"github.com/onceward/onceward/bench/peers/internal/report"
	"github.com/onceward/onceward/bench/peers/internal/system"
	"github.com/onceward/onceward/internal/harness/chart"
	"github.com/onceward/onceward/internal/harness/outfile"
)

// minRounds is the smallest number of rounds whose median can ignore one disturbed round.
const minRounds = 3

// maxDelay is the longest round trip at which every system works on its default timeouts.
const maxDelay = 100 * time.Millisecond

const usage = `Compare onceward with etcd, NATS, Valkey and PostgreSQL, on loopback.

Usage: go -C bench/peers run . [flags]

With -C, a relative path starts from bench/peers.

Systems: %s
Work:    %s

%s`

type options struct {
	systems          []system.System
	work             []report.Work
	rounds           int
	warmup, duration time.Duration
	delay            time.Duration
	keys             uint64
	dir              string
	json, plot, from string
}

func parseFlags(args []string, help io.Writer) (o options, err error) {
	flags := pflag.NewFlagSet("peers", pflag.ContinueOnError)
	flags.SortFlags = false
	only := flags.StringSlice("only", nil, "run these `SYSTEMS`, with commas between (default all)")
	work := flags.StringSlice("work", nil, "do this `WORK`, with commas between (default all)")
	flags.IntVar(&o.rounds, "rounds", minRounds, "measure everything `N` times")
	flags.DurationVar(&o.duration, "duration", 3*time.Second, "of each measurement")
	flags.DurationVar(&o.warmup, "warmup", 500*time.Millisecond, "before each measurement")
	flags.DurationVar(&o.delay, "delay", 0, "add this to each round trip between the nodes of a replicated system")
	flags.Uint64Var(&o.keys, "keys", 50_000, "preload `N` keys for the lookups")
	flags.StringVar(&o.dir, "dir", "/var/tmp", "keep the data under `DIR` during the run")
	flags.StringVar(&o.json, "json", "", "save every figure, and the ratios, in `FILE`")
	flags.StringVar(&o.plot, "plot", "", "draw bar charts in `FILE`: .png, .svg or .pdf")
	flags.StringVar(&o.from, "from", "", "measure nothing, and report what --json saved in `FILE`")
	flags.Usage = func() {
		fmt.Fprintf(help, usage, list(system.All(), systemName), list(allWork, report.Work.String), flags.FlagUsages())
	}
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("%q is not a flag, and there are no arguments", flags.Arg(0))
	}
	if o.systems, err = choose(system.All(), systemName, *only, flags.Changed("only")); err != nil {
		return o, fmt.Errorf("--only: %w", err)
	}
	if o.work, err = choose(allWork, report.Work.String, *work, flags.Changed("work")); err != nil {
		return o, fmt.Errorf("--work: %w", err)
	}
	if o.from != "" {
		for _, name := range []string{"only", "work", "rounds", "duration", "warmup", "delay", "keys", "dir"} {
			if flags.Changed(name) {
				return o, fmt.Errorf("--%s is for measuring, and --from measures nothing", name)
			}
		}
	}
	return o, o.check()
}

func (o options) check() error {
	switch {
	case o.rounds < minRounds:
		return fmt.Errorf("--rounds: %d is too few for a median; the least is %d", o.rounds, minRounds)
	case o.delay < 0 || o.delay > maxDelay:
		return fmt.Errorf("--delay: %s is not from 0s to %s", o.delay, maxDelay)
	case o.keys == 0:
		return errors.New("--keys: must be at least 1")
	case o.plot != "" && filepath.Clean(o.plot) == filepath.Clean(o.json):
		return errors.New("--plot and --json name the same file")
	case o.plot != "" && !slices.ContainsFunc(o.work, report.Plotted):
		return errors.New("--plot: none of this --work has a chart")
	}
	for _, work := range o.work {
		if err := o.load(work).Check(); err != nil {
			return fmt.Errorf("--%w", err)
		}
	}
	if err := outfile.Check(o.json); err != nil {
		return fmt.Errorf("--json: %w", err)
	}
	if o.plot != "" {
		if err := chart.Check(o.plot); err != nil {
			return fmt.Errorf("--plot: %w", err)
		}
	}
	return nil
}

func (o options) load(work report.Work) load.Config {
	return load.Config{Callers: work.Callers, Rate: work.Rate, Warmup: o.warmup, Duration: o.duration}
}

func systemName(s system.System) string { return string(s.Name) }

// choose returns the items of all that are named, or every item if the flag was not given. They
// keep the order that they have in all.
func choose[T any](all []T, name func(T) string, names []string, given bool) ([]T, error) {
	if !given {
		return all, nil
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("name at least one of %s", list(all, name))
	}
	for _, wanted := range names {
		if !slices.ContainsFunc(all, func(item T) bool { return name(item) == wanted }) {
			return nil, fmt.Errorf("%q is not one of %s", wanted, list(all, name))
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !slices.Contains(names, name(item)) }), nil
}

func list[T any](all []T, name func(T) string) string {
	var names []string
	for _, item := range all {
		names = append(names, name(item))
	}
	return strings.Join(names, ", ")
}
