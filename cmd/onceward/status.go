package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/cmd/onceward/internal/health"
	"github.com/onceward/onceward/engine/driver"
	"github.com/onceward/onceward/internal/base/backoff"
)

func newStatus() *cobra.Command {
	var flags storeFlags
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show how each node is doing",
		Long: `Show how each node at --addr is doing, the members of its cluster, and what is wrong.

With --json, each node is one line. The exit code is 1 if any node is silent or has a problem.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return runStatus(cmd, &flags, wait) },
	}
	flags.register(cmd, 2*time.Second)
	envflag.AllowStoredNames(cmd)
	timeoutVar(cmd.Flags(), &wait, "until-healthy", 0, "ask again, for up to this long, until no node has a problem")
	return cmd
}

const statusPoll = 200 * time.Millisecond

func runStatus(cmd *cobra.Command, flags *storeFlags, wait time.Duration) error {
	for end := time.Now().Add(wait); ; backoff.Sleep(cmd.Context(), statusPoll) {
		nodes, err := gatherStatus(cmd, flags)
		if err != nil {
			return err
		}
		unhealthy := slices.ContainsFunc(nodes, func(n health.Node) bool { return n.Problem != "" })
		if unhealthy && time.Now().Before(end) && cmd.Context().Err() == nil {
			continue
		}
		err = printStatus(cmd.OutOrStdout(), nodes, flags.json)
		if err != nil || !unhealthy {
			return failed(err)
		}
		return exitStatus(exitFailed)
	}
}

// gatherStatus asks each node by itself, because a client for all the addresses would pick one.
func gatherStatus(cmd *cobra.Command, flags *storeFlags) ([]health.Node, error) {
	if cmd.Flags().Changed("data") {
		nodes := []health.Node{{Address: flags.data}}
		return nodes, flags.use(cmd, false, func(store *api.Store) error {
			health.Ask(cmd.Context(), nodes, []*api.Store{store})
			return nil
		})
	}

	var nodes []health.Node
	var stores []*api.Store
	for _, addr := range splitList(flags.addrs) {
		store, err := flags.dial(addr)
		if err != nil {
			return nil, err
		}
		defer store.Close()
		nodes, stores = append(nodes, health.Node{Address: addr}), append(stores, store)
	}
	if len(nodes) == 0 {
		return nil, errors.New("--addr: must not be empty")
	}
	health.Ask(cmd.Context(), nodes, stores)
	return nodes, nil
}

func printStatus(w io.Writer, nodes []health.Node, asJSON bool) error {
	if asJSON {
		return display.JSON(w, nodes...)
	}
	t := display.NewTable(w)
	t.Row("ADDRESS", "NAME", "ROLE", "LEADER", "TERM", "APPLIED", "DISK FREE", "CLUSTER")
	// best is the node that knows most about the members, which is the leader if it answered.
	var best health.Node
	for _, n := range nodes {
		if n.Role == "" {
			t.Row(n.Address, "-", "-", "-", "-", "-", "-", "-")
			continue
		}
		t.Row(n.Address, n.Name, string(n.Role), cmp.Or(n.Leader, "-"), strconv.FormatUint(n.Term, 10), strconv.FormatUint(n.AppliedIndex, 10),
			humanize.IBytes(uint64(n.Disk.FreeBytes)), cmp.Or(n.Cluster, "-"))
		if len(best.Members) == 0 || slices.ContainsFunc(n.Members, func(m api.Member) bool { return m.Health != nil }) {
			best = n
		}
	}
	if len(best.Members) > 0 && best.Role != api.RoleStandalone {
		fmt.Fprintln(t)
		printMembers(t, best.Members)
	}
	fmt.Fprintln(t)
	printProblems(t, nodes, best.Status)
	printRemarks(t, nodes)
	return t.Flush()
}

func printProblems(w io.Writer, nodes []health.Node, best api.Status) {
	healthy := true
	for _, n := range nodes {
		if n.Problem != "" {
			healthy = false
			fmt.Fprintf(w, "PROBLEM at %s: %s\n", display.Printable(cmp.Or(n.Name, n.Address)), display.Printable(n.Problem))
		}
	}
	if healthy {
		fmt.Fprintln(w, "No node has a problem.")
	}
	if best.InDoubt > 0 {
		fmt.Fprintf(w, "%s in doubt, the oldest for %s. See: onceward list --state in_doubt\n",
			english.Plural(best.InDoubt, "key is", "keys are"), display.Age(best.Now.Sub(best.OldestInDoubt)))
	}
}

// notableClockGap is larger than the usual difference between synchronised clocks.
const notableClockGap = 5 * time.Second

// printRemarks mentions clock gaps and unfinished upgrades. They harm no key, so they do not count
// as problems.
func printRemarks(w io.Writer, nodes []health.Node) {
	var behind []string
	for _, n := range nodes {
		if gap := time.Duration(n.ClockGapSeconds * float64(time.Second)); gap.Abs() > notableClockGap {
			side := "ahead of"
			if gap < 0 {
				side = "behind"
			}
			fmt.Fprintf(w, "The wall clock of %s is %s %s the store's time. Leases, TTLs and ages go by the store's time, so no key is affected.\n",
				display.Printable(n.Name), display.Age(gap.Abs()), side)
		}
		// A node with no leader may not have applied its log yet, so its version may be out of
		// date.
		if n.Leader != "" && n.Version < uint32(driver.LatestVersion) {
			behind = append(behind, display.Printable(n.Name))
		}
	}
	if len(behind) > 0 {
		fmt.Fprintf(w, "An upgrade is unfinished: %s %s older rules than this release's version %d, until every member is up and runs this release.\n",
			english.WordSeries(behind, "and"), english.PluralWord(len(behind), "follows", "follow"), driver.LatestVersion)
	}
}
