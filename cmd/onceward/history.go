package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/listing"
)

func newHistory() *cobra.Command {
	var flags storeFlags
	var query api.History
	var scope scopeFlag
	cmd := &cobra.Command{
		Use:   "history KEY",
		Short: "Show what has happened to a key, and who did it",
		Long: `Show what has happened to a key, oldest first.

Whatever is out of the ordinary is kept for 90 days, even after the record has expired. An ordinary
claim and commit are shown while the record lives. See namespace set to change either.

With --json, the reply is one object, as from POST /v1/history, and has each result's digest too.`,
		Example: "  onceward history pay-7 --namespace payments",
		Args:    oneArgument("the key"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := cmp.Or(notEmpty(cmd.Flags(), "namespace"), scope.check()); err != nil {
				return err
			}
			query.Key = args[0]
			return flags.use(cmd, false, func(store *api.Store) error { return showHistory(cmd, store, query, scope, flags.json) })
		},
	}
	cmd.Flags().StringVar(&query.Namespace, "namespace", "", fieldHelp["namespace"])
	scope.register(cmd, callersKeyUsage)
	flags.register(cmd, api.DefaultTimeout)
	envflag.AllowStoredNames(cmd)
	return cmd
}

func showHistory(cmd *cobra.Command, store *api.Store, query api.History, scope scopeFlag, asJSON bool) error {
	all := api.EventPage{Events: []api.Event{}}
	keys := scope.stored().Keys(query.Key)
	if len(scope) > 0 && strings.HasPrefix(query.Key, api.MintedPrefix) { // A minted key is stored as it is.
		keys = append(keys, query.Key)
	}
	for _, key := range keys {
		for next, more := (api.History{Namespace: query.Namespace, Key: key}), true; more; more = next.After != "" {
			page, err := store.History(cmd.Context(), next)
			if err != nil {
				return err
			}
			all.Events, next.After = append(all.Events, page.Events...), page.Next
		}
	}
	slices.SortStableFunc(all.Events, func(a, b api.Event) int { return a.Time.Compare(b.Time) })
	all.Events = slices.CompactFunc(all.Events, func(a, b api.Event) bool { return a.Key == "" && a == b }) // Each key has the purges.
	if len(all.Events) == 0 {
		if err := envflag.CheckNames(cmd.Flags(), query.Key); err != nil { // A mangled name may be why.
			return err
		}
	}
	if asJSON {
		return failed(display.JSON(cmd.OutOrStdout(), all))
	}
	if len(all.Events) == 0 {
		fmt.Fprintln(cmd.ErrOrStderr(), "no events: the key has no record in this namespace, and nothing out of the ordinary is kept of it")
		return nil
	}
	return failed(printEvents(cmd.OutOrStdout(), all.Events))
}

func printEvents(w io.Writer, events []api.Event) error {
	t := display.NewTable(w)
	t.Row("TIME", "OP", "STATE", "TOKEN", "ACTOR", "NOTE")
	for _, e := range events {
		note := strings.ReplaceAll(e.Note, "\n", " | ")
		if e.Redacted {
			note = "(redacted)"
		}
		t.Row(display.Time(e.Time), string(e.Op), cmp.Or(string(e.State), "-"), cmp.Or(display.Token(e.Token), "-"), cmp.Or(e.Actor, "-"), cmp.Or(note, "-"))
	}
	return t.Flush()
}

func newEvents() *cobra.Command {
	var flags storeFlags
	var query api.Events
	var follow bool
	cmd := &cobra.Command{
		Use:   "events [--follow] [--after CURSOR]",
		Short: "Print the history of all keys, as JSON lines",
		Long: `Print the events that the store keeps, one JSON object on each line, in the order of the log.

To go on later, from any node, give the cursor of the last event that you have as --after. You then
miss none and get none twice. If some that followed it are no longer kept, the command fails.`,
		Example: `  onceward events --follow --after "$(tail -n 1 audit.jsonl | jq -r .cursor)" >> audit.jsonl`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := notEmpty(cmd.Flags(), "namespace", "after"); err != nil {
				return err
			}
			return flags.use(cmd, false, func(store *api.Store) error { return printEachEvent(cmd, store, query, follow) })
		},
	}
	cmd.Flags().StringVar(&query.Namespace, "namespace", "", "print only the events of this `NAMESPACE` (default all)")
	cmd.Flags().StringVar(&query.After, "after", "", "start after the event with this `CURSOR` (default from the oldest)")
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "wait for more, even through an outage, until stopped")
	flags.register(cmd, api.DefaultTimeout)
	cmd.Flags().Lookup("json").Usage = "print errors as JSON too"
	return cmd
}

func printEachEvent(cmd *cobra.Command, store *api.Store, query api.Events, follow bool) error {
	ctx := cmd.Context()
	for {
		err := listing.EachEvent(ctx, store, &query, follow, func(page api.EventPage) error {
			return failed(display.JSON(cmd.OutOrStdout(), page.Events...))
		})
		switch _, isStores := err.(*api.Error); { //nolint:errorlint // An error in printing must end the command.
		case follow && ctx.Err() != nil:
			return nil //nolint:nilerr // A signal is how following ends.
		case !follow || !isStores || !fault.Transient(err):
			return err
		}
		fmt.Fprintln(cmd.ErrOrStderr(), "onceward: still trying:", display.Message(err.Error()))
		backoff.Sleep(ctx, time.Second)
	}
}
