package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/bench"
	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/internal/harness/chart"
)

type benchCommand struct {
	target benchTarget
	opts   bench.Options
	rate   int
	plot   string
}

func newBench() *cobra.Command {
	var b benchCommand
	cmd := &cobra.Command{
		Use:   "bench [WORKLOAD...]",
		Short: "Measure throughput and latency",
		Long: `Measure throughput and latency, and check every answer.

It measures an embedded store in a scratch directory, unless you give --local, --data or --addr.
Each workload uses a namespace of its own, and its records soon expire.

Workloads, all of them by default:
  claim        claim a fresh key
  cycle        claim a fresh key, then commit 256 bytes
  mark         mark a fresh key
  mark-batch   mark --batch fresh keys at once; latency is that of the whole batch
  lookup-hit   look up one of --keys committed keys
  lookup-miss  look up an absent key, in a store that has --keys others
  storm        claim each key 16 times; the winner commits
  mixed        of every ten tasks, 4 are cycles, 3 hits, 1 a miss, 1 a mark and 1 a replay`,
		Example: `  onceward bench
  onceward bench claim lookup-hit --local --callers 1
  onceward bench cycle --addr 10.0.0.1:7400 --rate 2000 --duration 1m --plot cycle.png`,
		RunE: b.run,
	}
	for _, workload := range bench.Workloads() {
		cmd.ValidArgs = append(cmd.ValidArgs, string(workload))
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	countVar(flags, &b.opts.Callers, "callers", "keep `N` calls in flight, up to 16384 (default 256, and 16 for mark-batch)")
	rateVar(flags, &b.rate, "start `N` tasks a second, up to 100M, and measure latency from when each was due (default: as fast as possible)")
	timeoutVar(flags, &b.opts.Duration, "duration", 5*time.Second, "measure each workload for this long, up to 24h")
	countVar(flags, &b.opts.Batch, "batch", "put `N` marks in a batch of mark-batch, up to 1000 (default 100)")
	countVar(flags, &b.opts.Keys, "keys", "preload `N` keys for the lookups and mixed, up to 10M (default 50000)")
	b.target.register(cmd)
	flags.BoolVar(&b.target.json, "json", false, "print a line of JSON for each workload")
	flags.StringVar(&b.plot, "plot", "", "draw latency and throughput in `FILE`: .png, .svg or .pdf")
	return cmd
}

func (b *benchCommand) run(cmd *cobra.Command, args []string) error {
	runs, err := b.plan(cmd, args)
	if err != nil {
		return err
	}
	return b.target.use(cmd, func(store *api.Store, where benchStore) error {
		out := benchOutput{w: cmd.OutOrStdout(), json: b.target.json, where: where}
		out.printHeader()
		var results []bench.Result
		for _, opts := range runs {
			result, err := runWithBar(cmd.Context(), store, opts)
			if err != nil {
				return err
			}
			if err := out.print(result); err != nil {
				return err
			}
			results = append(results, result)
		}
		if b.plot == "" {
			return nil
		}
		return bench.Plot(b.plot, "onceward bench: "+where.title(), results...)
	})
}

// plan returns the options of each run. It checks them all, so that a mistake is reported before
// the first run starts.
func (b *benchCommand) plan(cmd *cobra.Command, args []string) (runs []bench.Options, err error) {
	workloads := bench.Workloads()
	if len(args) > 0 {
		if workloads, err = parseWorkloads(args); err != nil {
			return nil, err
		}
	}
	flags := cmd.Flags()
	has := func(w bench.Workload) bool { return slices.Contains(workloads, w) }
	switch {
	case envflag.OnCommandLine(flags, "batch") && !has(bench.MarkBatch):
		return nil, errors.New("--batch is for the workload mark-batch")
	case envflag.OnCommandLine(flags, "keys") && !slices.ContainsFunc([]bench.Workload{bench.LookupHit, bench.LookupMiss, bench.Mixed}, has):
		return nil, errors.New("--keys is for the workloads lookup-hit, lookup-miss and mixed")
	}
	for _, workload := range workloads {
		opts := b.opts
		opts.Workload, opts.Rate = workload, float64(b.rate)
		if err := opts.Check(); err != nil {
			return nil, fmt.Errorf("--%w", err)
		}
		runs = append(runs, opts)
	}
	if flags.Changed("plot") {
		if err := chart.Check(b.plot); err != nil {
			return nil, fmt.Errorf("--plot: %w", err)
		}
	}
	return runs, nil
}

func parseWorkloads(args []string) (workloads []bench.Workload, err error) {
	for _, name := range splitList(args) {
		workload := bench.Workload(strings.ReplaceAll(strings.ToLower(name), "_", "-"))
		if !slices.Contains(bench.Workloads(), workload) {
			return nil, fmt.Errorf("%.40q is not a workload; they are %s", name, strings.Trim(fmt.Sprint(bench.Workloads()), "[]"))
		}
		workloads = append(workloads, workload)
	}
	if len(workloads) == 0 {
		return nil, errors.New("the name of a workload is empty")
	}
	return workloads, nil
}
