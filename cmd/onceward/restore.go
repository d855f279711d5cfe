package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/engine"
)

func newRestore() *cobra.Command {
	var flags offlineFlags
	var opts engine.RestoreOptions
	cmd := &cobra.Command{
		Use:   "restore FILE --data DIR",
		Short: "Make a new store from a backup",
		Long: `Make a new store from a backup, in a directory that is empty or new. Give - as FILE to read
standard input.

` + stepsAfterLoss + `

This is also how to turn a standalone store into a cluster. Follow the steps in order, because
resume --data makes the directory a standalone store for good.

With --namespace, the new store has only that namespace, and is not resumed.
` + stepsOfAMove,
		Example: "  onceward restore onceward.backup --data /var/lib/onceward",
		Args:    oneArgument("the backup's FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			restore := func(r io.Reader) (api.Summary, error) { return engine.RestoreWith(cmd.Context(), flags.data, r, opts) }
			build := func() (api.Summary, error) { return readBackup(cmd, args[0], "restoring", restore) }
			if len(opts.Namespaces) == 0 {
				return flags.makeStore(cmd, "Restored", build)
			}
			if _, err := flags.build(cmd, "Restored", build); err != nil {
				return err
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "\nThe new store grants nothing yet. Start it, and go on from step 3.\n%s\n", stepsOfAMove)
			return nil
		},
	}
	flags.register(cmd, "write the store into `DIR`")
	cmd.Flags().StringArrayVar(&opts.Namespaces, "namespace", nil, "restore only this closed `NAMESPACE`, to move it; repeat it for more; no variable sets this flag")
	cmd.Flags().BoolVar(&opts.AllNamespaces, "all-namespaces", false, "restore the whole store, even if a namespace was closed for a move")
	cmd.MarkFlagsMutuallyExclusive("namespace", "all-namespaces")
	envflag.CommandLineOnly(cmd.Flags(), "namespace", "all-namespaces")
	return cmd
}
