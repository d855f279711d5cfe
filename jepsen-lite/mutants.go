package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/jepsen-lite/internal/check"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
	"github.com/onceward/onceward/jepsen-lite/internal/mutant"
	"github.com/onceward/onceward/jepsen-lite/internal/report"
)

const (
	// Some bugs show only in a race, so each mutant gets several runs, with different seeds.
	runsPerMutant = 10

	faultlessRun = 4 * time.Second // the length of a run for a bug that needs no fault
)

func newMutants(simulated bool) *cobra.Command {
	o := newOptions(simulated)
	o.Quiet = true
	cmd := &cobra.Command{
		Use:   "mutants [NAME...]",
		Short: "Plant bugs in onceward, and show that each is caught",
		Long: fmt.Sprintf(`Build onceward with each of these bugs, and run it until the check that is meant to catch the
bug fails, for at most %d seeds. A control with no bug runs first, under all their faults.
It exits with 1 if the control fails or a bug survives.

%s`, runsPerMutant, listMutants(simulated)),
		RunE: func(cmd *cobra.Command, names []string) error {
			mutants, err := chooseMutants(names, simulated)
			if err != nil {
				return err
			}
			return runMutants(cmd.Context(), cmd.OutOrStdout(), *o, mutants)
		},
	}
	o.registerRunning(cmd.Flags(), 12*time.Second)
	return cmd
}

func listMutants(simulated bool) string {
	var lines []string
	for _, m := range mutant.All(simulated) {
		lines = append(lines, fmt.Sprintf("  %-16s %s", m.Name, m.Bug))
	}
	return strings.Join(lines, "\n")
}

func chooseMutants(names []string, simulated bool) (chosen []mutant.Mutant, _ error) {
	all := mutant.All(simulated)
	for _, name := range names {
		i := slices.IndexFunc(all, func(m mutant.Mutant) bool { return strings.EqualFold(m.Name, name) })
		if i < 0 {
			return nil, fmt.Errorf("%.40q is not a mutant; there are\n%s", name, listMutants(simulated))
		}
		chosen = append(chosen, all[i])
	}
	if len(names) == 0 {
		return all, nil
	}
	return chosen, nil
}

func runMutants(ctx context.Context, w io.Writer, o options, mutants []mutant.Mutant) error {
	fmt.Fprintf(w, "--seed %d\n", o.Seed)
	clean, err := runControl(ctx, w, o, mutants)
	if err != nil {
		return err
	}
	caught := 0
	for _, m := range mutants {
		faulted, runs, err := runUntilCaught(ctx, o, m)
		if err != nil {
			return fmt.Errorf("%s: %w", m.Name, err)
		}
		if slices.Contains(faulted, m.CaughtBy) {
			caught++
			fmt.Fprintf(w, "caught    %-16s %s: in run %d, by %s\n", m.Name, m.Bug, runs, join(faulted, ", "))
		} else {
			fmt.Fprintf(w, "SURVIVED  %-16s %s: %s passed %d runs\n", m.Name, m.Bug, m.CaughtBy, runs)
		}
	}
	fmt.Fprintf(w, "\n%d of %d were caught. Each one's last report is %s\n",
		caught, len(mutants), history.Printable(filepath.Join(o.Out, "NAME", report.HTMLFile)))
	return failUnless(clean && caught == len(mutants))
}

// runControl runs onceward with no planted bug, under all the faults that the mutants use, to show
// that those faults alone do not fail the checks. It allows one run's duration for each kind of
// fault.
func runControl(ctx context.Context, w io.Writer, o options, mutants []mutant.Mutant) (clean bool, err error) {
	o.Faults = slices.DeleteFunc(history.FaultKinds(o.Simulated), func(kind history.FaultKind) bool {
		return !slices.ContainsFunc(mutants, func(m mutant.Mutant) bool { return slices.Contains(m.Faults, kind) })
	})
	o.Duration = min(max(faultlessRun, o.Duration*time.Duration(len(o.Faults))), longestRun)
	o.Out = filepath.Join(o.Out, "control")
	err = o.withBinary(ctx, nil, func(binary string) error {
		r, err := o.run(ctx, binary, io.Discard)
		if err != nil {
			return err
		}
		clean = r.Passed
		if clean {
			fmt.Fprintf(w, "clean     %-16s %s\n", "control", r.Headline())
		} else {
			fmt.Fprintf(w, "FAILED    %-16s no bug was planted, and yet:\n", "control")
			r.Print(w)
		}
		return nil
	})
	return clean, err
}

// runUntilCaught runs a mutant with successive seeds until it is caught, up to runsPerMutant times.
// It returns the checks that failed in the last run.
func runUntilCaught(ctx context.Context, o options, m mutant.Mutant) (faulted []check.Name, runs int, err error) {
	o.Faults, o.Variant, o.Out = m.Faults, m.Variant, filepath.Join(o.Out, m.Name)
	o.LogStore = cmp.Or(m.LogStore, o.LogStore)
	if len(m.Faults) == 0 {
		o.Duration = min(o.Duration, faultlessRun)
	}
	err = o.withBinary(ctx, &m, func(binary string) error {
		for ; runs < runsPerMutant && !slices.Contains(faulted, m.CaughtBy); o.Seed++ {
			r, err := o.run(ctx, binary, io.Discard)
			if err != nil {
				return err
			}
			faulted, runs = r.Faulted(), runs+1
		}
		return nil
	})
	return faulted, runs, err
}
