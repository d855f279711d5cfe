package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/harness/outfile"
	"github.com/onceward/onceward/jepsen-lite/internal/check"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
	"github.com/onceward/onceward/jepsen-lite/internal/report"
)

const (
	campaignFile = "campaign.json"
	mostSeeds    = 100_000

	// slowestMedian limits the median time, in seconds, for writes to resume after the leader is
	// lost. Only a campaign checks it, because one run loses too few leaders for a useful median.
	slowestMedian = 2.0
)

// campaign holds the totals of many runs. It is saved as campaign.json.
type campaign struct {
	Passed      bool          `json:"passed"`
	Runs        int           `json:"runs"`
	FailedSeeds []uint64      `json:"failed_seeds"`
	Figures     check.Figures `json:"figures"`

	LeaderLoss       report.Spread                       `json:"leader_loss"`
	LeaderLossByKind map[history.FaultKind]report.Spread `json:"leader_loss_by_kind"`
	FaultsByKind     map[history.FaultKind]int           `json:"faults_by_kind"`

	losses map[history.FaultKind][]float64
}

func emptyCampaign() *campaign {
	return &campaign{FailedSeeds: []uint64{}, FaultsByKind: map[history.FaultKind]int{}, losses: map[history.FaultKind][]float64{}}
}

// plan says which runs make up a campaign.
type plan struct {
	seeds      uint64
	operations uint64 // if set, the campaign ends once it has checked this many
	// These are set unless a flag has chosen one value for every run.
	mixNodes, mixTeams bool
}

func newCampaign(simulated bool) *cobra.Command {
	o, p := newOptions(simulated), plan{seeds: 50}
	o.Quiet = true
	cmd := &cobra.Command{
		Use:   "campaign",
		Short: "Run many seeds, and sum them up",
		Long: `Run consecutive seeds, starting at --seed, and sum them up in ` + campaignFile + `. Each run leaves
its report in a directory of its own. Its history is kept only if it fails.

It exits with 1 if any run fails, or if the median time for writes to resume after the loss of
a leader is over 2 s.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			p.mixNodes, p.mixTeams = !cmd.Flags().Changed("nodes"), simulated && !cmd.Flags().Changed("teams")
			return o.withBinary(cmd.Context(), nil, func(binary string) error { return p.run(cmd.Context(), cmd.OutOrStdout(), o, binary) })
		},
	}
	numberVar(cmd.Flags(), "seeds", "50", "run this many", func(n uint64) error {
		p.seeds = n
		return checkRange(n, mostSeeds)
	})
	numberVar(cmd.Flags(), "operations", "", "instead, run until this many have been checked", func(n uint64) error {
		p.seeds, p.operations = mostSeeds, n
		return checkRange(n, 1e12)
	})
	cmd.MarkFlagsMutuallyExclusive("seeds", "operations")
	o.registerCluster(cmd.Flags(), "5 for every fifth seed", "1 and 24 in turn")
	o.registerRunning(cmd.Flags(), 25*time.Second)
	return cmd
}

// nth returns the options of one run. Few callers meet the most faults for the processor's time,
// and many callers make large batches and the most operations.
func (p plan) nth(o options, i uint64) *options {
	o.Seed += i
	o.Out = filepath.Join(o.Out, fmt.Sprint("seed-", o.Seed))
	if p.mixNodes && o.Seed%5 == 0 {
		o.Nodes = 5
	}
	if p.mixTeams && o.Seed/2%2 == 1 { // The seed's lowest bit already chooses the log stores.
		o.Teams = 24
	}
	return &o
}

// run performs real runs one at a time, since each needs the machine, and simulated ones on every
// processor.
func (p plan) run(ctx context.Context, w io.Writer, o *options, binary string) error {
	c := emptyCampaign()
	var adding sync.Mutex
	var checked atomic.Uint64
	runs, ctx := errgroup.WithContext(ctx)
	runs.SetLimit(1)
	if o.Simulated {
		runs.SetLimit(runtime.GOMAXPROCS(0))
	}
	for i := range p.seeds {
		runs.Go(func() error {
			if ctx.Err() != nil || p.operations > 0 && checked.Load() >= p.operations {
				return ctx.Err()
			}
			one := p.nth(*o, i)
			r, err := one.run(ctx, binary, io.Discard)
			if err != nil {
				return err
			}
			adding.Lock()
			defer adding.Unlock()
			fmt.Fprintf(w, "seed %d, %d nodes. %s\n", one.Seed, one.Nodes, r.Headline())
			if !r.Passed {
				fmt.Fprintln(w, one.flags())
				r.Print(w)
			}
			c.add(r)
			checked.Store(uint64(c.Figures.Operations))
			return outfile.SaveJSON(filepath.Join(o.Out, campaignFile), c)
		})
	}
	if err := runs.Wait(); err != nil {
		return err
	}
	c.print(w)
	return failUnless(c.Passed)
}

func (c *campaign) add(r *report.Report) {
	c.Runs++
	c.Figures.Add(r.Figures)
	if !r.Passed {
		c.FailedSeeds = append(c.FailedSeeds, r.Seed)
	}
	for _, f := range r.Faults {
		c.FaultsByKind[f.Kind]++
		if f.LostLeader() {
			c.losses[f.Kind] = append(c.losses[f.Kind], *f.Resumed)
		}
	}
	var all []float64
	c.LeaderLossByKind = map[history.FaultKind]report.Spread{}
	for kind, losses := range c.losses {
		all, c.LeaderLossByKind[kind] = append(all, losses...), report.SpreadOf(losses)
	}
	c.LeaderLoss = report.SpreadOf(all)
	c.Passed = len(c.FailedSeeds) == 0 && c.LeaderLoss.Median <= slowestMedian
}

func (c *campaign) print(w io.Writer) {
	f := c.Figures
	fmt.Fprintf(w, "\n%d runs: %d operations, %d faults, %d elections, %d takeovers, %d reopens, %d expiries, %d results read back\n",
		c.Runs, f.Operations, f.Faults, f.Elections, f.Takeovers, f.Reopens, f.Expiries, f.ReadBack)
	if c.LeaderLoss.Count > 0 {
		fmt.Fprintf(w, "writes resumed after a lost leader in %s\n", c.LeaderLoss)
	}
	for _, kind := range slices.Sorted(maps.Keys(c.LeaderLossByKind)) {
		fmt.Fprintf(w, "  %-10s  %s\n", kind, c.LeaderLossByKind[kind])
	}
	switch {
	case c.Passed:
		fmt.Fprintln(w, "Passed")
	case len(c.FailedSeeds) > 0:
		fmt.Fprintln(w, "Failed: seeds", c.FailedSeeds)
	default:
		fmt.Fprintf(w, "Failed: the median is over %.0f s\n", slowestMedian)
	}
}
