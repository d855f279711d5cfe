package main

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"io"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/access"
	"github.com/onceward/onceward/api/server"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
	"github.com/onceward/onceward/cmd/onceward/internal/serving"
)

func newShare() *cobra.Command {
	var flags storeFlags
	var log logFlags
	cmd := &cobra.Command{
		Use:   "share --data DIR",
		Short: "Let the program that starts this use a data directory",
		Long: `Let the program that starts this command use a data directory, through the HTTP API.

The Python and TypeScript clients run it for you. It shares the directory with other commands, as run
does, and listens on a free port of loopback. It then prints one line of JSON, with that "address", the
store's id as "cluster", and an "access_token" that nobody else has. It ends when its input is closed.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !cmd.Flags().Changed("data") {
				return errors.New("--data: required")
			}
			ctx, stop := context.WithCancelCause(cmd.Context())
			defer stop(nil)
			flags.logger, flags.onFailure = log.logger(cmd), stop
			go func() {
				_, _ = io.Copy(io.Discard, cmd.InOrStdin())
				stop(nil)
			}()
			surviveBrokenPipes()
			return flags.use(cmd, true, func(store *api.Store) error { return failed(share(ctx, store, cmd.OutOrStdout(), flags.logger)) })
		},
	}
	flags.registerStore(cmd, api.DefaultTimeout, storeTimeoutUsage)
	for _, name := range []string{"addr", "tls-ca", "access-token", "access-token-file"} {
		_ = cmd.Flags().MarkHidden(name) // They have no use with a directory.
	}
	log.register(cmd, slog.LevelWarn)
	return cmd
}

func share(ctx context.Context, store *api.Store, out io.Writer, log *slog.Logger) error {
	listener, err := listen("127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	token := rand.Text()
	err = display.JSON(out, struct {
		Address     string `json:"address"`
		Cluster     string `json:"cluster"`
		AccessToken string `json:"access_token"`
	}{listener.Addr().String(), store.Admin().Identity().Cluster, token})
	if err != nil {
		return err
	}
	// The grant has no name, so the history names the local user.
	return serving.API(ctx, listener, store, server.Options{Authenticate: func(given string) (access.Grant, bool) {
		return access.Grant{Role: access.Write, AllNamespaces: true}, subtle.ConstantTimeCompare([]byte(given), []byte(token)) == 1
	}}, log)
}
