package main

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/console"
	"github.com/onceward/onceward/internal/base/loopback"
)

const (
	anyLocalPort = "127.0.0.1:0"
	nodeTimeout  = time.Second // It is short, so that one silent node does not hold up the figures of the others.
)

func newConsole() *cobra.Command {
	var flags storeFlags
	var log logFlags
	var address string
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Look at a store in a browser, and settle its keys in doubt",
		Long: `Look at a store in a browser: its health, its keys in doubt, each key's history, and its namespaces.

The command serves the pages on loopback, and prints their link. It calls the store with your credentials,
so it can do only what you may, and the history names you. The link has a secret that lasts until the
command ends. Give every node's address, since each counts only its own operations.`,
		Example: "  onceward console --addr n1:7400,n2:7400,n3:7400 --tls-ca ca.pem --access-token-file me.token",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !loopback.Address(strings.TrimSpace(address)) {
				return errors.New("--listen: must be a HOST:PORT on loopback; from another machine, forward the port with ssh -L")
			}
			flags.logger = log.logger(cmd)
			if !cmd.Flags().Changed("data") {
				return withConsoleOf(&flags, address, flags.logger, untilStopped(cmd))
			}
			registry := prometheus.NewRegistry()
			flags.metrics = registry
			return flags.use(cmd, false, func(store *api.Store) error {
				return withConsole(console.OfDirectory(flags.data, store, registry), address, flags.logger, untilStopped(cmd))
			})
		},
	}
	flags.registerStore(cmd, api.DefaultTimeout, storeTimeoutUsage)
	cmd.Flags().StringVar(&address, "listen", anyLocalPort, "serve the pages on `HOST:PORT`, which must be on loopback; port 0 picks a free one")
	log.register(cmd, slog.LevelWarn)
	return cmd
}

// withConsoleOf is [withConsole] for the nodes that the flags name.
func withConsoleOf(flags *storeFlags, address string, log *slog.Logger, f func(link string) error) error {
	addrs := splitList(flags.addrs)
	store, err := flags.dial(addrs...)
	if err != nil {
		return err
	}
	defer store.Close()
	target, alone := console.Target{Store: store}, *flags
	alone.timeout = nodeTimeout
	for _, addr := range addrs {
		node, err := alone.dial(addr)
		if err != nil {
			return err
		}
		defer node.Close()
		target.AddServer(addr, node)
	}
	return withConsole(target, address, log, f)
}

// withConsole serves a console while f runs.
func withConsole(target console.Target, address string, log *slog.Logger, f func(link string) error) error {
	listener, err := listen(address)
	if err != nil {
		return err
	}
	link, stop := console.Start(target, listener, log)
	return errors.Join(f(link), failed(stop()))
}

func untilStopped(cmd *cobra.Command) func(link string) error {
	return func(link string) error {
		fmt.Fprintf(cmd.OutOrStdout(), "The console is listening at %s\nKeep the link to yourself, since it acts as you. Ctrl-C stops the console.\n", link)
		<-cmd.Context().Done()
		return nil
	}
}
