package main

import (
	"context"
	"os"
	"os/exec"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/cmd/onceward/internal/demo"
)

func newDemo() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "See a retry charge twice, and then once",
		Long: `See a retry charge twice, and then once.

An agent pays a bank over HTTP, on loopback, and its reply is lost: first with no store, then
with one. Then an agent is killed between its charge and its commit, and the key is reconciled.
Each count is read from the bank's ledger. The files are temporary.`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			self, err := os.Executable()
			if err != nil {
				return failed(err)
			}
			return failed(demo.Run(cmd.Context(), cmd.OutOrStdout(), func(ctx context.Context, dir, bank string) *exec.Cmd {
				return exec.CommandContext(ctx, self, "demo", "agent", dir, bank)
			}))
		},
	}
	cmd.AddCommand(&cobra.Command{
		Use:    "agent DIR URL",
		Short:  "Be the process that the demo kills",
		Hidden: true,
		Args:   cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return failed(demo.DoomedAgent(cmd.Context(), args[0], args[1], cmd.InOrStdin(), cmd.OutOrStdout()))
		},
	})
	return cmd
}
