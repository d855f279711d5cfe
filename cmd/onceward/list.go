package main

import (
	"cmp"
	"fmt"
	"io"
	"math"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/httpapi"
)

func newList() *cobra.Command {
	var flags storeFlags
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List records",
		Long: `List records in order of key, without their results.

With --json, each record is one line.`,
		Example:           "  onceward list --state in_doubt --all-namespaces --older-than 1h",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return runList(cmd, &flags) },
	}
	for _, field := range httpapi.ListFields() {
		if field == "all_namespaces" {
			cmd.Flags().Bool(flagFor(field), false, fieldHelp[field])
		} else {
			cmd.Flags().String(flagFor(field), "", fieldHelp[field])
		}
	}
	states := []string{"pending", "in_doubt", "committed", "released", "sealed"}
	_ = cmd.RegisterFlagCompletionFunc("state", cobra.FixedCompletions(states, cobra.ShellCompDirectiveNoFileComp))
	flags.register(cmd, api.DefaultTimeout)
	return cmd
}

func runList(cmd *cobra.Command, flags *storeFlags) error {
	var list api.List
	for _, field := range httpapi.ListFields() {
		if flag := cmd.Flags().Lookup(flagFor(field)); flag.Changed {
			if invalid := httpapi.SetListField(&list, field, flag.Value.String()); invalid != nil {
				return invalid
			}
		}
	}
	limit, printed := cmp.Or(list.Limit, math.MaxInt), 0
	return flags.use(cmd, false, func(store *api.Store) error {
		for more := true; more && printed < limit; more = list.Cursor != "" {
			list.Limit = min(limit-printed, api.MaxListLimit)
			page, err := store.List(cmd.Context(), list)
			if err != nil {
				return err
			}
			if err := printRecords(cmd.OutOrStdout(), page.Records, flags.json, printed == 0); err != nil {
				return failed(err)
			}
			list.Cursor, printed = page.Next, printed+len(page.Records)
		}
		switch {
		case list.Cursor != "":
			fmt.Fprintln(cmd.ErrOrStderr(), "there may be more: go on with --cursor="+printable(list.Cursor))
		case printed == 0 && !flags.json:
			fmt.Fprintln(cmd.ErrOrStderr(), "no records")
		}
		return nil
	})
}

func printRecords(w io.Writer, records []api.Record, asJSON, first bool) error {
	t := newTable(w)
	if first && !asJSON && len(records) > 0 {
		t.row("NAMESPACE", "KEY", "STATE", "STEP", "TOKEN", "UPDATED", "NOTE")
	}
	for _, r := range records {
		if asJSON {
			_, _ = t.out.Write(httpapi.Marshal(httpapi.RecordOf(r))) // Flush reports it
			continue
		}
		t.row(r.Namespace, r.Key, string(r.State), cmp.Or(r.Step, "-"),
			cmp.Or(formatToken(r.Token), "-"), formatTime(r.UpdatedAt), cmp.Or(r.Note, "-"))
	}
	return t.Flush()
}
