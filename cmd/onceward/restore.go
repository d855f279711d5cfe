package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
)

func newRestore() *cobra.Command {
	var flags offlineFlags
	cmd := &cobra.Command{
		Use:   "restore FILE --data DIR",
		Short: "Make a new store from a backup",
		Long: `Make a new store from a backup, in a directory that is empty or new. Give - as FILE to read
standard input.

` + stepsAfterLoss + `

This is also how to turn a standalone store into a cluster. Follow the steps in order, because
resume --data makes the directory a standalone store for good.`,
		Example: "  onceward restore onceward.backup --data /var/lib/onceward",
		Args:    oneArgument("the backup's FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			restore := func(r io.Reader) (api.Summary, error) { return engine.Restore(cmd.Context(), flags.data, r) }
			return flags.makeStore(cmd, "Restored", func() (api.Summary, error) { return readBackup(cmd, args[0], "restoring", restore) })
		},
	}
	flags.register(cmd, "write the store into `DIR`")
	return cmd
}
