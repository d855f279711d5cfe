// Package health asks the nodes of a store for their status, and adds the problems that no node can
// see by itself: a leader that cannot be reached, and nodes that belong to different stores.
package health

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/fault"
)

// Node is a node's address and status. If the node did not answer, only Problem is set in its
// status.
type Node struct {
	Address string `json:"address"`
	api.Status
}

func (n *Node) ask(ctx context.Context, store *api.Store) {
	var err error
	n.Status, err = store.Admin().Status(ctx)
	if err != nil {
		n.Members, n.Problem = []api.Member{}, fault.From(err).Detail
	}
}

func (n *Node) addProblem(problem string) {
	if n.Problem != "" && problem != "" {
		n.Problem += "; "
	}
	n.Problem += problem
}

// Ask fills in the status of each node, by calling the store that has the same index.
func Ask(ctx context.Context, nodes []Node, stores []*api.Store) {
	var asking sync.WaitGroup
	for i := range nodes {
		asking.Go(func() { nodes[i].ask(ctx, stores[i]) })
	}
	asking.Wait()
	if !slices.ContainsFunc(nodes, func(n Node) bool { return n.Role == api.RoleLeader }) {
		askLeaderThroughFollower(ctx, nodes, stores)
	}
	flagOtherClusters(nodes)
}

// askLeaderThroughFollower gets the members' health, which only the leader knows. It tries each
// follower until one reaches its leader.
func askLeaderThroughFollower(ctx context.Context, nodes []Node, stores []*api.Store) {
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

// flagOtherClusters adds a problem to each node whose cluster id is not the commonest one.
func flagOtherClusters(nodes []Node) {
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
