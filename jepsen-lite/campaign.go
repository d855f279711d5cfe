package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/harness/outfile"
	"github.com/onceward/onceward/jepsen-lite/internal/check"
	"github.com/onceward/onceward/jepsen-lite/internal/cluster"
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

func newCampaign() *cobra.Command {
	var o options
	seeds := 50
	cmd := &cobra.Command{
		Use:   "campaign",
		Short: "Run many seeds, and sum them up",
		Long: `Run consecutive seeds, starting at --seed, and sum them up in ` + campaignFile + `. Each run leaves
its report in a directory of its own. Its history is kept only if it fails.

It exits with 1 if any run fails, or if the median time for writes to resume after the loss of
a leader is over 2 s.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withBinary(cmd.Context(), o.out, cluster.Build, func(binary string) error {
				return runCampaign(cmd.Context(), cmd.OutOrStdout(), o, binary, seeds, !cmd.Flags().Changed("nodes"))
			})
		},
	}
	numberVar(cmd.Flags(), "seeds", "50", "run this many", func(n uint64) error {
		seeds = int(n)
		if n < 1 || n > mostSeeds {
			return fmt.Errorf("must be from 1 to %d", mostSeeds)
		}
		return nil
	})
	o.registerCluster(cmd.Flags(), "5 for every fifth seed")
	o.registerRunning(cmd.Flags(), 25*time.Second)
	return cmd
}

func runCampaign(ctx context.Context, w io.Writer, o options, binary string, seeds int, mixSizes bool) error {
	c := emptyCampaign()
	for i := range uint64(seeds) {
		one := o
		one.Seed += i
		one.out = filepath.Join(o.out, fmt.Sprint("seed-", one.Seed))
		if mixSizes && one.Seed%5 == 0 {
			one.Nodes = 5
		}
		r, err := one.run(ctx, binary, nil)
		if err != nil {
			return err
		}
		fmt.Fprintf(w, "seed %d, %d nodes. %s\n", one.Seed, one.Nodes, r.Headline())
		c.add(r)
		if r.Passed {
			err = os.Remove(filepath.Join(one.out, history.FileName))
		} else {
			r.Print(w)
		}
		if err := errors.Join(err, outfile.SaveJSON(filepath.Join(o.out, campaignFile), c)); err != nil {
			return err
		}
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
