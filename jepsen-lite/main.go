// Command jepsen-lite runs a cluster of onceward under partitions, crashes and
// wrong clocks, and checks that it keeps its contract. docs/safety.md has the
// method.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

const (
	exitPassed = 0
	exitFailed = 1 // a check failed, or a mutant survived
	exitError  = 2 // the harness failed, so there is no result
)

// errFailed is returned by a command that has already printed what failed.
var errFailed = errors.New("failed")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop)                            // A second signal ends the process at once.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // A closed pipe must not prevent the clean-up.
	os.Exit(execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root, sim := newRun(), newSim()
	sim.AddCommand(newMutants(true), newCampaign(true))
	root.AddCommand(sim, newCheck(), newMutants(false), newCampaign(false))
	root.SilenceErrors, root.SilenceUsage = true, true
	root.CompletionOptions = cobra.CompletionOptions{DisableDefaultCmd: true}
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)

	err := root.ExecuteContext(ctx)
	switch {
	case err == nil:
		return exitPassed
	case errors.Is(err, errFailed):
		return exitFailed
	case ctx.Err() != nil:
		fmt.Fprintln(stderr, "jepsen-lite: interrupted")
	default:
		fmt.Fprintln(stderr, "jepsen-lite:", err)
	}
	return exitError
}

func failUnless(passed bool) error {
	if passed {
		return nil
	}
	return errFailed
}
