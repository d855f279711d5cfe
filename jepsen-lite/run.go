package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/internal/harness/launch"
	"github.com/onceward/onceward/jepsen-lite/internal/check"
	"github.com/onceward/onceward/jepsen-lite/internal/cluster"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
	"github.com/onceward/onceward/jepsen-lite/internal/report"
	"github.com/onceward/onceward/jepsen-lite/internal/trial"
)

func newRun() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "jepsen-lite",
		Short: "Check a cluster of onceward under faults",
		Long: `jepsen-lite builds onceward, runs a cluster of it on loopback, and injects faults while
callers compete for keys. It then checks every answer against the contract.

It exits with 0 if every check passes, 1 if one fails, and 2 if it could not finish.`,
		Example: `  go run ./jepsen-lite
  go run ./jepsen-lite --seed 7 --nodes 5 --faults partition,kill --duration 2m`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withBinary(cmd.Context(), o.out, cluster.Build, func(binary string) error { return runOnce(cmd, o, binary) })
		},
	}
	o.registerCluster(cmd.Flags(), "3")
	o.registerRunning(cmd.Flags(), 50*time.Second)
	return cmd
}

func runOnce(cmd *cobra.Command, o options, binary string) error {
	out := cmd.OutOrStdout()
	fmt.Fprintf(out, "--seed %d --nodes %d --duration %s --faults %s --log-store %s\n",
		o.Seed, o.Nodes, duration.Format(o.Duration), cmp.Or(join(o.Faults, ","), "none"), o.LogStore)
	var printing sync.Mutex
	r, err := o.run(cmd.Context(), binary, func(f history.Fault) {
		printing.Lock()
		defer printing.Unlock()
		fmt.Fprintf(out, "%6.1fs  %-10s  %s: %s\n", f.Began.Seconds(), f.Kind, f.Variant, f.Detail)
	})
	if err != nil {
		return err
	}
	fmt.Fprintln(out)
	return conclude(cmd, r, o.out)
}

func conclude(cmd *cobra.Command, r *report.Report, dir string) error {
	r.Print(cmd.OutOrStdout())
	fmt.Fprintln(cmd.OutOrStdout(), "The report is", history.Printable(filepath.Join(dir, report.HTMLFile)))
	return failUnless(r.Passed)
}

// withBinary builds onceward in a temporary directory, and passes its path to use. It creates the
// directory out first, so that a bad --out is reported before the slow build.
func withBinary(ctx context.Context, out string, build func(context.Context, string) error, use func(binary string) error) error {
	if _, err := launch.SourceDir(ctx); err != nil {
		return err
	}
	if err := makeOut(out); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "jepsen-lite-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "onceward")
	if err := build(ctx, binary); err != nil {
		return err
	}
	return use(binary)
}

// run performs and judges one run, and leaves its files in o.out. onFault may be nil.
func (o options) run(ctx context.Context, binary string, onFault func(history.Fault)) (*report.Report, error) {
	if err := makeOut(o.out); err != nil {
		return nil, err
	}
	// Remove an earlier run's files, so that they are not mistaken for this run's if it is
	// interrupted.
	for _, name := range []string{report.JSONFile, report.HTMLFile, history.FileName, "n4.log", "n5.log"} {
		if err := os.Remove(filepath.Join(o.out, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	h, err := trial.Run(ctx, trial.Config{Setup: o.Setup, Binary: binary, LogDir: o.out, OnFault: onFault})
	if err != nil {
		return nil, err
	}
	if err := h.Save(filepath.Join(o.out, history.FileName)); err != nil {
		return nil, err
	}
	return o.judge(ctx, h)
}

func (o options) judge(ctx context.Context, h *history.History) (*report.Report, error) {
	judged := make(chan *report.Report, 1)
	go func() { judged <- report.New(h, check.Judge(h, o.checkTimeout)) }() // Porcupine cannot be cancelled.
	select {
	case r := <-judged:
		return r, r.Save(o.out)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
