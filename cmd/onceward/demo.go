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

An agent pays a mock bank over HTTP, loses the reply and retries. This happens first with no store,
and then with one. In a third scene the agent is killed between its charge and its commit, and the
key is reconciled. The charges are counted in the bank's ledger. The demo uses only loopback and
temporary files.`,
		Args: cobra.NoArgs,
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
			return failed(demo.CrashingAgent(cmd.Context(), args[0], args[1], cmd.InOrStdin(), cmd.OutOrStdout()))
		},
	})
	return cmd
}
