// Command onceward runs an idempotency store, and calls one from a shell.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/cmd/onceward/internal/job"
	"github.com/onceward/onceward/internal/proto/wire"
)

func main() {
	job.DrainIfAsked()
	os.Exit(run())
}

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), job.StopSignals()...)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	cmd, err := newRoot().ExecuteContextC(ctx)
	if err == nil {
		return exitOK
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if cmd.Name() == "run" { // the lower codes are its command's
		return reservedExits + report(cmd, err)
	}
	return report(cmd, err)
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "onceward",
		Short: "A replicated idempotency store",
		Long: `onceward remembers which side effects have run, so that a retry does not run one twice.
Claim a key, run the effect only if the claim is granted, then commit its result.

A flag can also be set by a variable: --addr by ONCEWARD_ADDR, --free-step by ONCEWARD_FREE_STEP.
The exceptions are --attempt, --reconcile, and the --token and --note of reopen.

` + exitCodeHelp,
		Version:           version(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return envflag.Read(cmd.Flags()) },
	}
	root.SetVersionTemplate("onceward {{.Version}}\n")
	cobra.EnableCommandSorting = false

	add := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	var operations []*cobra.Command
	for _, kind := range wire.Kinds() {
		operations = append(operations, newOperation(kind))
	}
	add("Run a store:", newServe(), newDev())
	add("Make retries safe:", newProxy(), newMCP(), newRun(), newDemo())
	add("Operations:", operations...)
	add("Look after it:", newStatus(), newList(), newResolve(), newMember(), newCerts(), newAccess(), newBench())
	add("Keep its data:", newBackup(), newRestore(), newCheck(), newRecover(), newResume())

	// Cobra checks the arguments only of a command that can run, and would let
	// the name of an unknown shell pass.
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	return root
}

// newGroup returns a command that only has others under it.
func newGroup(name, short, long string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{
		Use: name, Short: short, Long: long, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	group.AddCommand(commands...)
	return group
}

func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "(unknown)"
	}
	return fmt.Sprintf("%s, built with %s", info.Main.Version, info.GoVersion)
}
