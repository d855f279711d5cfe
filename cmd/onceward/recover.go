package main

import (
	"github.com/spf13/cobra"

	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/raftfsm"
)

func newRecover() *cobra.Command {
	var flags offlineFlags
	cmd := &cobra.Command{
		Use:   "recover --data DIR",
		Short: "Make a new store from a survivor of a lost quorum, or from an old copy",
		Long: `Make a new store from a survivor, once a majority of the nodes have lost their directories.
If they are only down, bring them back instead: that loses nothing.

Stop every node. Run check on each survivor, and this on the one with the latest time. Then empty
the other directories. What the cluster answered without this survivor is lost.

It also takes the directory of a standalone store, for when an old copy is all that is left.

` + stepsAfterLoss + `

Keep to the order, since resume --data makes the directory a standalone store for good.`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := flags.needData(); err != nil {
				return err
			}
			summary, err := raftfsm.Recover(cmd.Context(), flags.data)
			if err != nil {
				return failed(err)
			}
			defer printNextSteps(cmd.ErrOrStderr(), flags.data, "What the store answered", summary)
			return printSummary(cmd.OutOrStdout(), flags.json, "Recovered", summary)
		},
	}
	flags.register(cmd, "the survivor's directory, `DIR`")
	envflag.AllowStoredNames(cmd)
	return cmd
}
