package main

import (
	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/raftfsm"
)

func newRecover() *cobra.Command {
	var flags offlineFlags
	cmd := &cobra.Command{
		Use:   "recover --data DIR",
		Short: "Make a new store from a survivor of a lost quorum, or from an old copy",
		Long: `Make a new store from a surviving node, after a majority of the nodes have lost their directories.
If those nodes are only down, bring them back instead, because that loses nothing.

Stop every node. Run check on each survivor, and run recover on the one that shows the latest time.
Then empty the other directories. Any write that had not reached this survivor is lost.

You can also recover the directory of a standalone store, if an old copy is all that is left.

` + stepsAfterLoss + `

Follow the steps in order, because resume --data makes the directory a standalone store for good.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return flags.makeStore(cmd, "Recovered", func() (api.Summary, error) {
				summary, err := raftfsm.Recover(cmd.Context(), flags.data)
				return summary, failed(err)
			})
		},
	}
	flags.register(cmd, "the survivor's directory, `DIR`")
	envflag.AllowStoredNames(cmd)
	return cmd
}
