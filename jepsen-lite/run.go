package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/internal/harness/launch"
	"github.com/onceward/onceward/jepsen-lite/internal/cluster"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
	"github.com/onceward/onceward/jepsen-lite/internal/mutant"
	"github.com/onceward/onceward/jepsen-lite/internal/report"
)

func newRun() *cobra.Command {
	o := newOptions(false)
	cmd := &cobra.Command{
		Use:   "jepsen-lite",
		Short: "Check a cluster of onceward under faults",
		Long: `jepsen-lite builds onceward, runs a cluster of it on loopback, and injects faults while
callers compete for keys. It then checks every answer against the contract.

It exits with 0 if every check passes, 1 if one fails, and 2 if it could not finish.`,
		Example: `  go run ./jepsen-lite
  go run ./jepsen-lite --seed 7 --nodes 5 --faults partition,kill --duration 2m`,
		Args: cobra.NoArgs,
		RunE: o.runOnce,
	}
	o.registerCluster(cmd.Flags(), "3", "")
	o.registerRunning(cmd.Flags(), 50*time.Second)
	return cmd
}

func (o *options) runOnce(cmd *cobra.Command, _ []string) error {
	return o.withBinary(cmd.Context(), nil, func(binary string) error {
		out := cmd.OutOrStdout()
		fmt.Fprintln(out, o.flags())
		r, err := o.run(cmd.Context(), binary, out)
		if err != nil {
			return err
		}
		fmt.Fprintln(out)
		return conclude(cmd, r, o.Out)
	})
}

// flags returns the flags that make a run like this one.
func (o *options) flags() string {
	flags := fmt.Sprintf("--seed %d --nodes %d --duration %s --faults %s --log-store %s",
		o.Seed, o.Nodes, duration.Format(o.Duration), cmp.Or(join(o.Faults, ","), "none"), o.LogStore)
	if o.Simulated {
		flags += fmt.Sprint(" --teams ", o.Teams)
	}
	return flags
}

func conclude(cmd *cobra.Command, r *report.Report, dir string) error {
	r.Print(cmd.OutOrStdout())
	fmt.Fprintln(cmd.OutOrStdout(), "The report is", history.Printable(filepath.Join(dir, report.HTMLFile)))
	return failUnless(r.Passed)
}

// withBinary builds the nodes' program in a temporary directory, with a bug unless that is nil, and
// passes its path to use. It creates o.Out first, so that a bad --out is reported before the slow
// build.
func (o *options) withBinary(ctx context.Context, bug *mutant.Mutant, use func(binary string) error) error {
	if _, err := launch.SourceDir(ctx); err != nil {
		return err
	}
	if err := makeOut(o.Out); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "jepsen-lite-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "onceward")
	if bug == nil {
		err = cluster.Build(ctx, binary, o.Simulated, "")
	} else {
		err = bug.Build(ctx, binary, o.Simulated)
	}
	if err != nil {
		return err
	}
	return use(binary)
}

// run performs and judges one run, and leaves its files in o.Out. It prints the faults to out.
func (o *options) run(ctx context.Context, binary string, out io.Writer) (*report.Report, error) {
	if err := makeOut(o.Out); err != nil {
		return nil, err
	}
	// Remove an earlier run's files, so that they are not mistaken for this run's if it is
	// interrupted.
	for _, name := range []string{report.JSONFile, report.HTMLFile, history.FileName, simulatorLog, "n4.log", "n5.log"} {
		if err := os.Remove(filepath.Join(o.Out, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	if o.Simulated {
		return o.simulate(ctx, binary, out)
	}
	h, err := o.Run(ctx, out, func(cfg cluster.Config) (*cluster.Cluster, error) { return cluster.OfProcesses(cfg, binary) })
	if err != nil {
		return nil, err
	}
	return o.Judge(ctx, h)
}
