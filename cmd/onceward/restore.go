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
		Long: `Make a new store from a backup, in a directory that is empty or new. FILE may be -.

` + stepsAfterLoss + `

That is also how a standalone store becomes a cluster. Keep to the order, since resume --data
makes the directory a standalone store for good.`,
		Example: "  onceward restore onceward.backup --data /var/lib/onceward",
		Args:    oneArgument("the backup's FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := flags.needData(); err != nil {
				return err
			}
			summary, err := readBackup(cmd, args[0], "restoring", func(r io.Reader) (api.Summary, error) {
				return engine.Restore(cmd.Context(), flags.data, r)
			})
			if err != nil {
				return err
			}
			defer printNextSteps(cmd.ErrOrStderr(), flags.data, "What the store answered", summary)
			return printSummary(cmd.OutOrStdout(), flags.json, "Restored", summary)
		},
	}
	flags.register(cmd, "write the store into `DIR`")
	return cmd
}
