package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/internal/proto/httpapi"
)

func newNamespace() *cobra.Command {
	return newGroup("namespace", "Show what each namespace holds, set its limits, or move it",
		"Show what each namespace holds, and set its limits. A namespace needs no creating, and has no limits at first.\n\n"+stepsOfAMove,
		append(newMoveCommands(), newNamespaceList(), newNamespaceSet())...)
}

func newNamespaceList() *cobra.Command {
	var flags storeFlags
	cmd := &cobra.Command{
		Use:   "list [NAMESPACE]",
		Short: "List the namespaces, with their records, bytes and policy",
		Long: `List the namespaces that have a record, an event or a policy, or show one. A token that is limited to
some namespaces must name one. With --json, each is one line.

An expired record counts until it is swept, which is usually within two seconds.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var query api.Namespaces
			if len(args) == 1 {
				if err := envflag.CheckNames(cmd.Flags(), args...); err != nil {
					return err
				}
				query.Namespace = args[0]
			}
			return flags.use(cmd, false, func(store *api.Store) error {
				for first := true; first || query.Cursor != ""; first = false {
					page, err := store.Namespaces(cmd.Context(), query)
					if err == nil {
						err = failed(printNamespaces(cmd.OutOrStdout(), page.Namespaces, first, flags.json))
					}
					if err != nil {
						return err
					}
					query.Cursor = page.Next
				}
				return nil
			})
		},
	}
	flags.register(cmd, api.DefaultTimeout)
	return cmd
}

var policyHelp = []field{
	{"max_bytes", "refuse new records while the records and the history take `SIZE`, such as 10GiB"},
	{"max_ttl", "refuse a record whose ttl is over `DURATION`; a client that gives none asks for 24h"},
	{"max_open", "refuse claims while `N` records are pending or in doubt"},
	{"rate", "refuse more than `N` new records a second"},
	{"history", "which events to keep, `all|exceptions` (at first exceptions)"},
	{"keep_history", "keep events for `DURATION`, the earlier ones too (at first 90d)"},
}

func newNamespaceSet() *cobra.Command {
	var flags storeFlags
	cmd := &cobra.Command{
		Use:   "set NAMESPACE",
		Short: "Change the policy of a namespace",
		Long: `Change the settings that you give, and keep the others. A limit of 0 is no limit. You need the admin role.

A limit refuses only new records, with the error over_limit. It never refuses a commit, a release or a
replay, so work that has begun can always be recorded.`,
		Example: "  onceward namespace set payments --max-bytes 10GiB --max-ttl 30d --history all",
		Args:    oneArgument("the namespace"),
		RunE: func(cmd *cobra.Command, args []string) error {
			request, err := readPolicy(cmd, args[0])
			if err != nil {
				return err
			}
			return flags.use(cmd, false, func(store *api.Store) error {
				n, err := store.Admin().SetPolicy(cmd.Context(), request)
				if err == nil { // The policy has been set, so an error in printing must not fail the command.
					_ = printNamespaces(cmd.OutOrStdout(), []api.Namespace{n}, true, flags.json)
				}
				return err
			})
		},
	}
	for _, f := range policyHelp {
		cmd.Flags().String(flagFor(f.name), "", f.value)
		envflag.CommandLineOnly(cmd.Flags(), flagFor(f.name))
	}
	completeWith(cmd, "history", string(api.HistoryAll), string(api.HistoryExceptions))
	flags.register(cmd, api.DefaultTimeout)
	return cmd
}

var likeMonths = regexp.MustCompile(`^\s*(1?\d|24|36)m\s*$`)

func readPolicy(cmd *cobra.Command, namespace string) (policy api.SetPolicy, _ error) {
	texts := map[string]string{"namespace": namespace}
	for _, f := range policyHelp {
		if flag := cmd.Flags().Lookup(flagFor(f.name)); flag.Changed {
			texts[f.name] = flag.Value.String()
		}
	}
	if text, given := texts["max_bytes"]; given {
		size, ok := parseSize(text)
		if !ok {
			return policy, errors.New("--max-bytes: must be a size, such as 500MB or 2GiB, or 0 for no limit")
		}
		texts["max_bytes"] = fmt.Sprint(size)
	}
	if text := texts["keep_history"]; likeMonths.MatchString(text) { // The older events would be gone in a second.
		return policy, fmt.Errorf("--keep-history: %s is minutes, and would delete all older events; write months in days, or %[1]s0s if you mean it", text)
	}
	request, invalid := httpapi.KindOf(policy).Build(texts)
	if invalid != nil {
		return policy, invalid
	}
	return request.(api.SetPolicy), envflag.CheckNames(cmd.Flags(), namespace)
}

func printNamespaces(w io.Writer, namespaces []api.Namespace, heading, asJSON bool) error {
	if asJSON {
		return display.JSON(w, namespaces...)
	}
	count := func(n int64) string { return strconv.FormatInt(n, 10) }
	size := func(n int64) string { return humanize.IBytes(uint64(n)) }
	t := display.NewTable(w)
	if heading {
		t.Row("NAMESPACE", "RECORDS", "OPEN", "IN DOUBT", "BYTES", "HISTORY", "MAX BYTES", "MAX TTL", "MAX OPEN", "RATE", "KEEPS", "STAGE", "OWNER")
	}
	for _, n := range namespaces {
		t.Row(n.Name, count(n.Records), count(n.Open), count(n.InDoubt), size(n.Bytes), size(n.HistoryBytes),
			cmp.Or(display.UnlessZero(n.MaxBytes, size), "-"), cmp.Or(display.UnlessZero(n.MaxTTL, duration.Format), "-"),
			cmp.Or(display.UnlessZero(n.MaxOpen, count), "-"), cmp.Or(display.UnlessZero(n.Rate, count), "-"),
			fmt.Sprint(n.History, " for ", duration.Format(n.KeepHistory)), string(n.Stage), cmp.Or(n.Owner, "-"))
	}
	return t.Flush()
}
