// Command onceward runs an idempotency store, and calls one from a shell.
//
// This package reads flags and prints output. Each subcommand is in the file of its name, except
// that claim, commit and the store's other operations share operation.go, and have one entry each
// in operation_table.go. The files named flags*.go hold the flags that several commands take, and
// exit.go turns errors and outcomes into exit codes.
//
// The packages under internal do the rest:
//
//	envflag    sets flags from variables, and refuses mangled values and misplaced secrets
//	display    formats text, tables, JSON and progress so that they are safe on a terminal
//	storedir   chooses a data directory, and keeps a second store from being made by accident
//	shareddir  lets several processes use one data directory
//	serving    runs an HTTP server, limits its connections and shuts it down
//	job        runs a command with its children, and finds those processes again
//	program    starts a program, and explains why it could not
//	otlp       exports spans to a collector
//	scope      finds what a guard has stored for one of its callers
//
// Some serve one command each: runonce (run), mcpwrap and mcphttp (mcp), health (status),
// erasure (redact and purge), console, proxy, resolve and demo. Package reconciler asks a user's
// program about a key in doubt, for reconcile and the guards.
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
	context.AfterFunc(ctx, stop) // After the first signal, a second one ends the process at once.

	cmd, err := newRoot().ExecuteContextC(ctx)
	if err == nil {
		return exitOK
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	code := reportError(cmd, err)
	if cmd.Name() == "run" {
		code += runExitOffset
	}
	return code
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "onceward",
		Short: "A replicated idempotency store",
		Long: `onceward remembers which side effects have run, so that a retry does not run one twice.
Claim a key, run the effect only if the claim is granted, then commit its result.

A flag can also be set by an environment variable, such as ONCEWARD_ADDR for --addr. The exceptions
are --attempt, --reconcile, the --token and --note of reopen, and the flags that say what to erase or
which policy to set. Those apply to a single call.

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
			completeNoFiles(cmd)
			root.AddCommand(cmd)
		}
	}
	var operations []*cobra.Command
	for _, kind := range wire.Kinds() {
		if kind != wire.Op_REDACT { // Its command takes many keys too.
			operations = append(operations, newOperation(kind))
		}
	}
	add("Run a store:", newServe(), newDev(), newShare())
	add("Make retries safe:", newProxy(), newMCP(), newRun(), newDemo())
	add("Operations:", operations...)
	add("Manage a store:", newStatus(), newConsole(), newList(), newResolve(), newReconcile(), newMember(), newCerts(), newAccess(), newBench())
	add("Audit, erase and limit:", newHistory(), newEvents(), newRedact(), newPurge(), newNamespace())
	add("Back up and recover:", newBackup(), newRestore(), newCheck(), newRecover(), newResume())

	// cobra v1.10.2 validates arguments only for a command that has a Run function
	// (command.go:955). Without one, "completion" would accept the name of an unknown shell.
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	return root
}

// newGroup returns a command that only holds subcommands.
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
