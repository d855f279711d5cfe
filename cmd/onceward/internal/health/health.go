package health

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/fault"
)

// Node is a status, and where it is from. That of a node which did not
// answer has only a problem.
type Node struct {
	Address string `json:"address"`
	api.Status
}

func (n *Node) ask(ctx context.Context, store *api.Store) {
	var err error
	if n.Status, err = store.Admin().Status(ctx); err != nil {
		n.Members, n.Problem = []api.Member{}, fault.From(err).Detail
	}
}

func (n *Node) addProblem(problem string) {
	if n.Problem != "" && problem != "" {
		n.Problem += "; "
	}
	n.Problem += problem
}

// Ask fills in each node from the store of the same index.
func Ask(ctx context.Context, nodes []Node, stores []*api.Store) {
	var asking sync.WaitGroup
	for i := range nodes {
		asking.Go(func() { nodes[i].ask(ctx, stores[i]) })
	}
	asking.Wait()
	if slices.ContainsFunc(nodes, func(n Node) bool { return n.Role == api.RoleLeader }) {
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

// FlagOtherClusters finds the nodes that belong to another store than most do.
func FlagOtherClusters(nodes []Node) {
	var commonest Node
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
