package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/internal/base/backoff"
)

// stepsAfterLoss tells the user how to put a restored or recovered store into service.
const stepsAfterLoss = `The new store is paused: it replays and settles keys, but grants none until you resume it.
  1. Start serve on the directory: alone, or as one node of a cluster whose other nodes start empty.
     The store has a new id, so restart its clients.
  2. Mark the keys that you know to have run since, and resolve those that are in doubt.
  3. Run onceward resume. Any key that has run and is not marked can then run again.`

func newResume() *cobra.Command {
	var flags storeFlags
	cmd := &cobra.Command{
		Use:   "resume",
		Short: "Let a restored or recovered store grant keys again",
		Long: `Let a store grant keys again after restore or recover. On any other store it changes nothing.

` + stepsAfterLoss + `

If you resume a directory with --data, or while it is served without --peers, it becomes a
standalone store for good. If you want a cluster, start the cluster first, and resume it with --addr.`,
		Example: "  onceward resume --addr A,B,C",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return flags.use(cmd, false, func(store *api.Store) error { return resume(cmd, store, flags.json) })
		},
	}
	flags.register(cmd, api.DefaultTimeout)
	envflag.AllowStoredNames(cmd)
	return cmd
}

func resume(cmd *cobra.Command, store *api.Store, asJSON bool) error {
	before, err := informedStatus(cmd.Context(), store)
	if err != nil {
		return err
	}
	if err := store.Admin().Resume(cmd.Context()); err != nil {
		return err
	}
	// The store has been resumed by now, so an error in printing must not fail the command.
	w := cmd.OutOrStdout()
	switch {
	case asJSON:
		_ = display.JSON(w, map[string]bool{"was_paused": before.Paused})
	case before.Paused:
		fmt.Fprintln(w, "The store was paused, and now grants keys again.")
	default:
		fmt.Fprintln(w, "The store was not paused.")
	}
	return nil
}

// informedStatus waits until the node has the store's records, and returns its status. Until a node
// has joined its cluster and received them, it does not know that the store is paused.
func informedStatus(ctx context.Context, store *api.Store) (api.Status, error) {
	for {
		if err := store.Admin().Ready(ctx); err != nil {
			return api.Status{}, err
		}
		status, err := store.Admin().Status(ctx)
		if err != nil || status.AppliedIndex > 0 || status.Role != api.RoleFollower {
			return status, err
		}
		backoff.Sleep(ctx, 50*time.Millisecond) // If ctx ends, Ready says so.
	}
}
