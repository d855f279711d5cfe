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
	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/httpapi"
)

// maxSorted is how many records --oldest-first holds in memory.
const maxSorted = 100_000

type listCommand struct {
	storeFlags
	oldestFirst bool
	printed     int
}

func newList() *cobra.Command {
	var l listCommand
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List records",
		Long: `List records in order of namespace and key, without their results.

A record's age is the time since it fell into doubt, or else since it last changed, by the
store's clock. With --json, each record is one line, as resolve reads them.`,
		Example:           "  onceward list --state in_doubt --older-than 1h --oldest-first",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              l.run,
	}
	for _, field := range httpapi.ListFields() {
		switch field {
		case "namespace":
			cmd.Flags().String(field, "", "only this `NAMESPACE` (default all)")
		case "all_namespaces":
			cmd.Flags().Bool(flagFor(field), false, fieldHelp[field])
		default:
			cmd.Flags().String(flagFor(field), "", fieldHelp[field])
		}
	}
	cmd.Flags().BoolVar(&l.oldestFirst, "oldest-first", false, "sort by age")
	states := []string{"pending", "in_doubt", "committed", "released", "sealed"}
	_ = cmd.RegisterFlagCompletionFunc("state", cobra.FixedCompletions(states, cobra.ShellCompDirectiveNoFileComp))
	l.register(cmd, api.DefaultTimeout)
	allowStoredNames(cmd)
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
	if l.oldestFirst && list.Cursor != "" {
		return errors.New("--cursor and --oldest-first: give one, not both")
	}
	return l.use(cmd, false, func(store *api.Store) error {
		read := eachPage
		if l.oldestFirst {
			read = eachPageByAge
		}
		next, err := read(cmd.Context(), store, list, func(page api.Page) error { return failed(l.print(cmd.OutOrStdout(), page)) })
		switch {
		case err != nil:
		case next != "":
			fmt.Fprintln(cmd.ErrOrStderr(), "there may be more: go on with --cursor="+printable(next))
		case l.printed == 0:
			if err = checkNames(cmd.Flags()); err == nil && !l.json {
				fmt.Fprintln(cmd.ErrOrStderr(), "no records")
			}
		}
		return err
	})
}

// eachPage passes on list.Limit records, or all of them if that is zero. It
// returns the cursor for the rest.
func eachPage(ctx context.Context, store *api.Store, list api.List, use func(api.Page) error) (string, error) {
	left := cmp.Or(list.Limit, math.MaxInt)
	for more := true; more && left > 0; more = list.Cursor != "" {
		list.Limit = min(left, api.MaxListLimit)
		page, err := store.List(ctx, list)
		if err == nil {
			err = use(page)
		}
		if err != nil {
			return "", err
		}
		list.Cursor, left = page.Next, left-len(page.Records)
	}
	return list.Cursor, nil
}

func eachPageByAge(ctx context.Context, store *api.Store, list api.List, use func(api.Page) error) (string, error) {
	var all api.Page
	limit := cmp.Or(list.Limit, math.MaxInt)
	list.Limit = maxSorted + 1
	gather := func(page api.Page) error {
		all.Records, all.Now = append(all.Records, page.Records...), page.Now
		return nil
	}
	if _, err := eachPage(ctx, store, list, gather); err != nil {
		return "", err
	} else if len(all.Records) > maxSorted {
		return "", fault.New(api.TooLarge, "--oldest-first sorts up to %d records; narrow the list with --older-than, --state or --namespace", maxSorted)
	}
	slices.SortStableFunc(all.Records, func(a, b api.Record) int { return agedFrom(a).Compare(agedFrom(b)) })
	all.Records = all.Records[:min(limit, len(all.Records))]
	return "", use(all)
}

// agedFrom returns the time that a record's age counts from, as it does for --older-than.
func agedFrom(r api.Record) time.Time { return cmp.Or(r.InDoubtSince, r.UpdatedAt) }

func (l *listCommand) print(w io.Writer, page api.Page) error {
	t, marshal := newTable(w), marshalFor(w)
	if l.printed == 0 && !l.json && len(page.Records) > 0 {
		t.row("NAMESPACE", "KEY", "STATE", "STEP", "TOKEN", "AGE", "IN DOUBT SINCE", "NOTE")
	}
	for _, r := range page.Records {
		if l.json {
			_, _ = t.out.Write(marshal(httpapi.RecordOf(r))) // Flush reports it
			continue
		}
		age := "-" // A node of the first release does not send its time.
		if !page.Now.IsZero() {
			age = formatAge(page.Now.Sub(agedFrom(r)))
		}
		t.row(r.Namespace, r.Key, string(r.State), cmp.Or(r.Step, "-"), cmp.Or(formatToken(r.Token), "-"),
			age, cmp.Or(formatTime(r.InDoubtSince), "-"), cmp.Or(strings.ReplaceAll(r.Note, "\n", " | "), "-"))
	}
	l.printed += len(page.Records)
	return t.Flush()
}

// formatAge rounds down, to what --older-than would take.
func formatAge(age time.Duration) string {
	const day = 24 * time.Hour
	for _, unit := range []time.Duration{day, time.Hour, time.Minute} {
		if age >= 2*unit {
			return duration.Format(age.Truncate(unit))
		}
	}
	return duration.Format(max(age, 0).Truncate(time.Second))
}
