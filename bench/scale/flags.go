//go:build linux

package main

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/internal/harness/chart"
	"github.com/onceward/onceward/internal/harness/outfile"
)

const (
	callers = 256

	// callTimeout is long so that a stall shows in the figures, and does not end the run.
	callTimeout = time.Minute
	longTTL     = 30 * 24 * time.Hour

	// namespace holds both the keys that fill the store and those of the cycles. In a namespace of
	// their own, the cycles' keys would sort apart from the rest and never be compacted with them,
	// so the size of the store would hardly affect them.
	namespace = "growth"

	maxKeys     = 1_000_000_000
	maxRate     = 1_000_000
	minDuration = 100 * time.Millisecond
	maxDuration = 6 * time.Hour
)

type options struct {
	growth, steady, footprint bool

	binary, logStore, scratch, json, plot string
	allHistory                            bool

	sizes                    []uint64
	sample                   time.Duration
	standalone, emptyResults bool
	against                  string

	rate                    int
	ttl, duration, baseline time.Duration
	snapshotBytes           uint64
}

func parse(args []string) (options, error) {
	o := options{sample: 5 * time.Second, ttl: 30 * time.Second, duration: 4 * time.Minute, baseline: 90 * time.Second}
	flags := pflag.NewFlagSet("go run ./bench/scale [growth] [steady] [footprint]", pflag.ContinueOnError)
	flags.SortFlags = false
	keys := flags.String("keys", "1000000,10000000", "growth: measure at these `COUNTS` of live keys, each up to a billion")
	flags.Var(duration.Flag{Into: &o.sample, Least: minDuration, Most: maxDuration}, "sample", "growth: the length of each run of cycles or replays")
	flags.BoolVar(&o.standalone, "standalone", false, "measure one standalone store in place of three nodes")
	flags.BoolVar(&o.emptyResults, "empty-results", false, "growth: store empty results in place of 256 bytes")
	flags.StringVar(&o.against, "against", "", "growth: then measure the onceward in `FILE` in the same way")
	flags.IntVar(&o.rate, "rate", 3000, "steady, footprint: cycles a second, up to a million")
	flags.Var(duration.Flag{Into: &o.ttl, Least: minDuration, Most: maxDuration}, "ttl", "steady, footprint: how long the records last")
	flags.Var(duration.Flag{Into: &o.duration, Least: minDuration, Most: maxDuration}, "duration", "steady, footprint: the length of the run with sweep and snapshots")
	flags.Var(duration.Flag{Into: &o.baseline, Least: minDuration, Most: maxDuration}, "baseline", "steady: the length of the run with neither")
	flags.Uint64Var(&o.snapshotBytes, "snapshot-bytes", 0, "steady, footprint: snapshot after `N` bytes of log (default as for serve)")
	flags.BoolVar(&o.allHistory, "all-history", false, "keep every event, and not only the exceptions")
	flags.StringVar(&o.binary, "binary", "", "measure the onceward in `FILE` in place of a new build")
	flags.StringVar(&o.logStore, "log-store", "", "give the nodes this `KIND` of log, as serve takes it")
	flags.StringVar(&o.scratch, "scratch", ".", "make the scratch directory in `DIR`, on the disk to be measured")
	flags.StringVar(&o.json, "json", "", "save every figure in `FILE`")
	flags.StringVar(&o.plot, "plot", "", "draw them in `FILE`: .png, .svg or .pdf")
	err := flags.Parse(args)
	if err != nil {
		return o, err
	}
	for _, part := range flags.Args() {
		if part != "growth" && part != "steady" && part != "footprint" {
			return o, fmt.Errorf("%.40q is not a part; they are growth, steady and footprint", part)
		}
	}
	o.growth = flags.NArg() == 0 || slices.Contains(flags.Args(), "growth")
	o.steady = flags.NArg() == 0 || slices.Contains(flags.Args(), "steady")
	o.footprint = slices.Contains(flags.Args(), "footprint")
	if o.sizes, err = parseSizes(*keys); err != nil {
		return o, err
	}
	return o, o.check()
}

func (o options) check() error {
	switch {
	case o.rate < 10 || o.rate > maxRate:
		return fmt.Errorf("--rate: %d is not from 10 to %d", o.rate, maxRate)
	case o.standalone && (o.steady || o.logStore != ""):
		return errors.New("--standalone has no Raft log or snapshots; use it with growth or footprint, and without --log-store")
	case (o.steady || o.footprint) && o.duration < 3*o.ttl:
		return errors.New("--duration must be at least three times --ttl, or the disk has no time to level off")
	}
	for flag, path := range map[string]string{"--binary": o.binary, "--against": o.against} {
		if _, err := exec.LookPath(path); path != "" && err != nil {
			return fmt.Errorf("%s: %w", flag, err)
		}
	}
	if err := outfile.Check(o.json); err != nil {
		return fmt.Errorf("--json: %w", err)
	}
	if o.plot != "" {
		if !o.growth && !o.steady {
			return errors.New("--plot: only growth and steady are drawn")
		}
		if err := chart.Check(o.plot); err != nil {
			return fmt.Errorf("--plot: %w", err)
		}
	}
	return nil
}

func parseSizes(list string) (sizes []uint64, err error) {
	for item := range strings.SplitSeq(list, ",") {
		size, err := strconv.ParseUint(strings.ReplaceAll(strings.TrimSpace(item), "_", ""), 10, 64)
		if err != nil || size == 0 || size > maxKeys {
			return nil, fmt.Errorf("--keys: %.40q is not from 1 to %d; write the list like 1000000,10000000", item, maxKeys)
		}
		sizes = append(sizes, size)
	}
	slices.Sort(sizes)
	return slices.Compact(sizes), nil
}
