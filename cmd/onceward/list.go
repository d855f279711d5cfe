package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/httpapi"
)

type listCommand struct {
	storeFlags
	scope       scopeFlag
	oldestFirst bool
	printed     int
}

func newList() *cobra.Command {
	var l listCommand
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List records",
		Long: `List records in order of namespace and key, without their results.

The age of a record in doubt is the time since it fell into doubt. The age of any other is the
time since it last changed. Both are measured by the store's clock.

With --json, each record is one line, in the form that resolve --file reads.`,
		Example: "  onceward list --state in_doubt --older-than 1h --oldest-first",
		Args:    cobra.NoArgs,
		RunE:    l.run,
	}
	for _, field := range httpapi.ListFields() {
		switch field {
		case "namespace":
			cmd.Flags().String(field, "", "list only this `NAMESPACE` (default all)")
		case "all_namespaces":
			cmd.Flags().Bool(flagFor(field), false, fieldHelp[field])
		default:
			cmd.Flags().String(flagFor(field), "", fieldHelp[field])
		}
	}
	l.scope.register(cmd, "list only what a guard has stored for this `SCOPE`")
	cmd.Flags().BoolVar(&l.oldestFirst, "oldest-first", false, "sort by age, the oldest first")
	completeWith(cmd, "state", "pending", "in_doubt", "committed", "released", "sealed")
	l.register(cmd, api.DefaultTimeout)
	envflag.AllowStoredNames(cmd)
	return cmd
}

func (l *listCommand) run(cmd *cobra.Command, _ []string) error {
	list := api.List{AllNamespaces: !cmd.Flags().Changed("namespace")}
	for _, field := range httpapi.ListFields() {
		if flag := cmd.Flags().Lookup(flagFor(field)); flag.Changed {
			if invalid := httpapi.SetListField(&list, field, flag.Value.String()); invalid != nil {
				return invalid
			}
		}
	}
	switch {
	case l.oldestFirst && list.Cursor != "":
		return errors.New("--cursor and --oldest-first: give one, not both")
	case len(l.scope) > 0 && list.Cursor != "":
		return errors.New("--cursor and --scope: give one, not both")
	}
	if err := l.scope.check(); err != nil {
		return err
	}
	return l.use(cmd, false, func(store *api.Store) error {
		read := l.scope.stored().EachPage
		if l.oldestFirst {
			read = l.eachPageByAge
		}
		next, err := read(cmd.Context(), store, list, func(page api.Page) error { return failed(l.print(cmd.OutOrStdout(), page)) })
		switch {
		case err != nil:
		case next != "":
			fmt.Fprintln(cmd.ErrOrStderr(), "there may be more: go on with --cursor="+display.Printable(next))
		case l.printed == 0:
			err = envflag.CheckNames(cmd.Flags()) // A mangled name may be why nothing was found.
			if err == nil && !l.json {
				fmt.Fprintln(cmd.ErrOrStderr(), "no records")
			}
		}
		return err
	})
}

type listedRecord struct {
	httpapi.Record
	DownstreamKey string `json:"downstream_key,omitempty"`
}

func (l *listCommand) print(w io.Writer, page api.Page) error {
	isFirst := l.printed == 0 && len(page.Records) > 0
	l.printed += len(page.Records)
	if l.json {
		var lines []any
		for _, r := range page.Records {
			lines = append(lines, listedRecord{httpapi.RecordOf(r), downstreamKeyOf(r)})
		}
		return display.JSON(w, lines...)
	}
	t := display.NewTable(w)
	if isFirst {
		t.Row("NAMESPACE", "KEY", "STATE", "STEP", "TOKEN", "AGE", "IN DOUBT SINCE", "DOWNSTREAM KEY", "NOTE")
	}
	for _, r := range page.Records {
		age := "-" // A node of the first release does not send the store's time.
		if !page.Now.IsZero() {
			age = display.Age(page.Now.Sub(ageStart(r)))
		}
		t.Row(r.Namespace, r.Key, string(r.State), cmp.Or(r.Step, "-"), cmp.Or(display.Token(r.Token), "-"),
			age, cmp.Or(display.Time(r.InDoubtSince), "-"), cmp.Or(downstreamKeyOf(r), "-"), cmp.Or(strings.ReplaceAll(r.Note, "\n", " | "), "-"))
	}
	return t.Flush()
}

// maxSorted is the most records that --oldest-first holds in memory.
const maxSorted = 100_000

// eachPageByAge is like the EachPage of a scope, but calls use once, with the oldest records first. The store
// cannot list in that order, so all matching records are read and sorted here, and there is no
// cursor.
func (l *listCommand) eachPageByAge(ctx context.Context, store *api.Store, list api.List, use func(api.Page) error) (string, error) {
	var all api.Page
	limit := cmp.Or(list.Limit, math.MaxInt)
	list.Limit = maxSorted + 1
	gather := func(page api.Page) error {
		all.Records, all.Now = append(all.Records, page.Records...), page.Now
		return nil
	}
	if _, err := l.scope.stored().EachPage(ctx, store, list, gather); err != nil {
		return "", err
	}
	if len(all.Records) > maxSorted {
		return "", fault.New(api.TooLarge, "--oldest-first sorts up to %d records; narrow the list with --older-than, --state or --namespace", maxSorted)
	}
	slices.SortStableFunc(all.Records, func(a, b api.Record) int { return ageStart(a).Compare(ageStart(b)) })
	all.Records = all.Records[:min(limit, len(all.Records))]
	return "", use(all)
}

// ageStart returns the time from which a record's age counts. The store uses the same for
// --older-than.
func ageStart(r api.Record) time.Time { return cmp.Or(r.InDoubtSince, r.UpdatedAt) }
