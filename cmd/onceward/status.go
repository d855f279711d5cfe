package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/fault"
	"github.com/onceward/onceward/internal/httpapi"
)

func newStatus() *cobra.Command {
	var flags storeFlags
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show how each node is doing",
		Long: `Show how each node at --addr is doing, and the members of its cluster.

With --json, each node is one line. The exit code is 1 if any is silent or reports a problem.`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return runStatus(cmd, &flags) },
	}
	flags.register(cmd, time.Second)
	return cmd
}

// nodeStatus is a status, and where it is from. That of a node which did not
// answer has only a problem.
type nodeStatus struct {
	Address string `json:"address"`
	api.Status
}

func runStatus(cmd *cobra.Command, flags *storeFlags) error {
	nodes, err := gatherStatus(cmd, flags)
	if err != nil {
		return err
	}
	if err := printStatus(cmd.OutOrStdout(), nodes, flags.json); err != nil {
		return failed(err)
	}
	for _, node := range nodes {
		if node.Problem != "" {
			return exitStatus(exitFailed)
		}
	}
	return nil
}

func gatherStatus(cmd *cobra.Command, flags *storeFlags) ([]nodeStatus, error) {
	ask := func(node *nodeStatus, store *api.Store) {
		var err error
		if node.Status, err = store.Admin().Status(cmd.Context()); err != nil {
			node.Members, node.Problem = []api.Member{}, fault.From(err).Detail
		}
	}
	if cmd.Flags().Changed("data") {
		nodes := []nodeStatus{{Address: flags.data}}
		return nodes, flags.use(cmd, false, func(store *api.Store) error {
			ask(&nodes[0], store)
			return nil
		})
	}

	addrs := splitList(flags.addrs)
	if len(addrs) == 0 {
		return nil, errors.New("--addr: must not be empty")
	}
	nodes := make([]nodeStatus, len(addrs))
	var asking sync.WaitGroup
	defer asking.Wait()
	for i, addr := range addrs {
		store, err := flags.dial(addr)
		if err != nil {
			return nil, err
		}
		nodes[i].Address = addr
		asking.Go(func() {
			defer store.Close()
			ask(&nodes[i], store)
		})
	}
	return nodes, nil
}

func printStatus(w io.Writer, nodes []nodeStatus, asJSON bool) error {
	if asJSON {
		for _, node := range nodes {
			if _, err := w.Write(httpapi.Marshal(node)); err != nil {
				return err
			}
		}
		return nil
	}
	t := newTable(w)
	t.row("ADDRESS", "NAME", "ROLE", "LEADER", "TERM", "APPLIED", "CLUSTER", "PROBLEM")
	var members []api.Member // as the leader has them, if it answered
	for _, n := range nodes {
		if n.Role == "" {
			t.row(n.Address, "-", "-", "-", "-", "-", "-", n.Problem)
			continue
		}
		t.row(n.Address, n.Name, string(n.Role), cmp.Or(n.Leader, "-"),
			strconv.FormatUint(n.Term, 10), strconv.FormatUint(n.AppliedIndex, 10), cmp.Or(n.Cluster, "-"), cmp.Or(n.Problem, "none"))
		if n.Role == api.RoleLeader || len(members) == 0 && n.Role != api.RoleStandalone {
			members = n.Members
		}
	}
	if len(members) > 0 {
		fmt.Fprintln(t)
		t.row("MEMBER", "ID", "VOTER", "PEER ADDRESS", "CLIENT ADDRESS")
	}
	for _, m := range members {
		t.row(m.Name, m.ID, strconv.FormatBool(m.Voter), cmp.Or(m.PeerAddress, "-"), cmp.Or(m.ClientAddress, "-"))
	}
	return t.Flush()
}
