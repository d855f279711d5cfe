package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/driver"
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/proto/fault"
)

func newStatus() *cobra.Command {
	var flags storeFlags
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show how each node is doing",
		Long: `Show how each node at --addr is doing, the members of its cluster, and what is wrong.

With --json, each node is one line. The exit code is 1 if any is silent or reports a problem.`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return runStatus(cmd, &flags, wait) },
	}
	flags.register(cmd, 2*time.Second)
	allowStoredNames(cmd)
	cmd.Flags().Var((*timeoutFlag)(&wait), "until-healthy", "ask again, for up to this long, until no node has a problem")
	return cmd
}

// nodeStatus is a status, and where it is from. That of a node which did not
// answer has only a problem.
type nodeStatus struct {
	Address string `json:"address"`
	api.Status
}

func (n *nodeStatus) ask(ctx context.Context, store *api.Store) {
	var err error
	if n.Status, err = store.Admin().Status(ctx); err != nil {
		n.Members, n.Problem = []api.Member{}, fault.From(err).Detail
	}
}

func (n *nodeStatus) addProblem(problem string) {
	if n.Problem != "" && problem != "" {
		n.Problem += "; "
	}
	n.Problem += problem
}

const statusPoll = 200 * time.Millisecond

func runStatus(cmd *cobra.Command, flags *storeFlags, wait time.Duration) error {
	for end := time.Now().Add(wait); ; backoff.Sleep(cmd.Context(), statusPoll) {
		nodes, err := gatherStatus(cmd, flags)
		if err != nil {
			return err
		}
		crossCheck(nodes)
		troubled := slices.ContainsFunc(nodes, func(n nodeStatus) bool { return n.Problem != "" })
		if troubled && time.Now().Before(end) && cmd.Context().Err() == nil {
			continue
		}
		if err := printStatus(cmd.OutOrStdout(), nodes, flags.json); err != nil || !troubled {
			return failed(err)
		}
		return exitStatus(exitFailed)
	}
}

func gatherStatus(cmd *cobra.Command, flags *storeFlags) ([]nodeStatus, error) {
	if cmd.Flags().Changed("data") {
		nodes := []nodeStatus{{Address: flags.data}}
		return nodes, flags.use(cmd, false, func(store *api.Store) error {
			askAll(cmd.Context(), nodes, []*api.Store{store})
			return nil
		})
	}

	var nodes []nodeStatus
	var stores []*api.Store
	for _, addr := range splitList(flags.addrs) {
		store, err := flags.dial(addr)
		if err != nil {
			return nil, err
		}
		defer store.Close()
		nodes, stores = append(nodes, nodeStatus{Address: addr}), append(stores, store)
	}
	if len(nodes) == 0 {
		return nil, errors.New("--addr: must not be empty")
	}
	askAll(cmd.Context(), nodes, stores)
	return nodes, nil
}

// askAll fills in each node from the store of the same index.
func askAll(ctx context.Context, nodes []nodeStatus, stores []*api.Store) {
	var asking sync.WaitGroup
	for i := range nodes {
		asking.Go(func() { nodes[i].ask(ctx, stores[i]) })
	}
	asking.Wait()
	if slices.ContainsFunc(nodes, func(n nodeStatus) bool { return n.Role == api.RoleLeader }) {
		return
	}
	// Only the leader knows the members' health. It is asked through a follower.
	for i := range nodes {
		n := &nodes[i]
		if n.Role != api.RoleFollower || n.Leader == "" {
			continue
		}
		members, err := stores[i].Admin().Members(ctx)
		if err != nil {
			n.addProblem("it cannot reach its leader, " + n.Leader + ": " + fault.From(err).Detail)
			continue
		}
		n.Members = members
		for _, m := range members {
			n.addProblem(cmp.Or(m.Health, new(api.Health)).Problem)
		}
		return
	}
}

// crossCheck finds the nodes that belong to another store than most do.
func crossCheck(nodes []nodeStatus) {
	var commonest nodeStatus
	counts := map[string]int{}
	for _, n := range nodes {
		if n.Cluster == "" {
			continue
		}
		if counts[n.Cluster]++; counts[n.Cluster] > counts[commonest.Cluster] {
			commonest = n
		}
	}
	for i := range nodes {
		if n := &nodes[i]; n.Cluster != "" && n.Cluster != commonest.Cluster {
			n.addProblem("it is another store than " + commonest.Address)
		}
	}
}

func printStatus(w io.Writer, nodes []nodeStatus, asJSON bool) error {
	if asJSON {
		for _, node := range nodes {
			if err := printJSON(w, node); err != nil {
				return err
			}
		}
		return nil
	}
	t := newTable(w)
	t.row("ADDRESS", "NAME", "ROLE", "LEADER", "TERM", "APPLIED", "DISK FREE", "CLUSTER")
	var best nodeStatus // the leader's, if it was heard
	for _, n := range nodes {
		if n.Role == "" {
			t.row(n.Address, "-", "-", "-", "-", "-", "-", "-")
			continue
		}
		t.row(n.Address, n.Name, string(n.Role), cmp.Or(n.Leader, "-"), strconv.FormatUint(n.Term, 10), strconv.FormatUint(n.AppliedIndex, 10),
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
	printVerdict(t, nodes, best.Status)
	printRemarks(t, nodes)
	return t.Flush()
}

func printVerdict(w io.Writer, nodes []nodeStatus, best api.Status) {
	well := true
	for _, n := range nodes {
		if n.Problem != "" {
			well = false
			fmt.Fprintf(w, "PROBLEM at %s: %s\n", printable(cmp.Or(n.Name, n.Address)), printable(n.Problem))
		}
	}
	if well {
		fmt.Fprintln(w, "No node has a problem.")
	}
	if best.InDoubt > 0 {
		fmt.Fprintf(w, "%s in doubt, the oldest for %s. See: onceward list --state in_doubt\n",
			english.Plural(best.InDoubt, "key is", "keys are"), formatAge(best.Now.Sub(best.OldestInDoubt)))
	}
}

// notableClockGap is more than clocks that are kept in time differ by.
const notableClockGap = 5 * time.Second

// printRemarks tells of what harms no key, and so is not a problem.
func printRemarks(w io.Writer, nodes []nodeStatus) {
	var behind []string
	for _, n := range nodes {
		if gap := time.Duration(n.ClockGapSeconds * float64(time.Second)); gap.Abs() > notableClockGap {
			side := "ahead of"
			if gap < 0 {
				side = "behind"
			}
			fmt.Fprintf(w, "The wall clock of %s is %s %s the store's time. Leases, TTLs and ages go by the store's time, so no key is affected.\n",
				printable(n.Name), formatAge(gap.Abs()), side)
		}
		// A node with no leader may have yet to apply its log, and so not know its version.
		if n.Leader != "" && n.Version < uint32(driver.LatestVersion) {
			behind = append(behind, printable(n.Name))
		}
	}
	if len(behind) > 0 {
		fmt.Fprintf(w, "An upgrade is unfinished: %s %s older rules than this release's version %d, until every member is up and runs this release.\n",
			english.WordSeries(behind, "and"), english.PluralWord(len(behind), "follows", "follow"), driver.LatestVersion)
	}
}
