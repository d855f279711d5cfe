package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/onceward/onceward/cmd/onceward/internal/console"
	"github.com/onceward/onceward/cmd/onceward/internal/demo"
	"github.com/onceward/onceward/engine"
)

func newDemo() *cobra.Command {
	var stay bool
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
			agent := func(ctx context.Context, dir, bank string) *exec.Cmd {
				return exec.CommandContext(ctx, self, "demo", "agent", dir, bank)
			}
			return failed(demo.Run(cmd.Context(), cmd.OutOrStdout(), agent, func(dir string) error {
				fmt.Fprintln(cmd.OutOrStdout())
				if stay {
					return showDemoStore(cmd, dir)
				}
				fmt.Fprintln(cmd.OutOrStdout(), "To see that key's history in a browser, run the demo with --console.")
				return nil
			}))
		},
	}
	cmd.Flags().BoolVar(&stay, "console", false, "afterwards, serve a console on the last scene's store")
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

// showDemoStore serves a console on the store in dir. Its link leads to a listing of the keys.
func showDemoStore(cmd *cobra.Command, dir string) error {
	registry := prometheus.NewRegistry()
	store, err := engine.Open(dir, engine.Options{Metrics: registry})
	if err != nil {
		return err
	}
	announce := func(link string) error { return untilStopped(cmd)(link + "find?text=") }
	return errors.Join(withConsole(console.OfDirectory(dir, store, registry), anyLocalPort, slog.Default(), announce), store.Close())
}
