package testkit

import (
	"slices"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/client"
	"github.com/onceward/onceward/internal/harness/launch"
)

// Cluster is three processes of `onceward serve`. Its methods take a node's index, from 0 to 2.
// A node that exits does not fail the test, because some tests expect that.
type Cluster struct {
	Addrs []string   // the addresses of the nodes' HTTP APIs
	Nodes []*Process // the latest run of each node
	Peers string     // the value of --peers

	tb      testing.TB
	cluster *launch.Cluster
}

// StartCluster starts a cluster, with flags added to each node's command line, and waits until
// every node answers.
func StartCluster(tb testing.TB, binary string, flags ...string) *Cluster {
	tb.Helper()
	cluster, err := launch.NewCluster(launch.Config{Binary: binary, Dir: tb.TempDir(), Flags: flags})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = cluster.Close() })
	c := &Cluster{Addrs: cluster.Addrs, Nodes: make([]*Process, len(cluster.Nodes)), Peers: cluster.Nodes[0].Peers, tb: tb, cluster: cluster}
	for i := range c.Nodes {
		c.Start(i)
	}
	for i := range c.Nodes {
		c.AwaitReady(i)
	}
	return c
}

// Dir returns the data directory of node i.
func (c *Cluster) Dir(i int) string { return c.cluster.Nodes[i].Dir }

// Start starts node i on its directory, and does not wait for it.
func (c *Cluster) Start(i int) {
	c.tb.Helper()
	node := c.cluster.Nodes[i]
	c.Nodes[i] = Start(c.tb, node.Binary, node.Args()...)
}

// Use makes later starts run another binary.
func (c *Cluster) Use(binary string) {
	for _, node := range c.cluster.Nodes {
		node.Binary = binary
	}
}

// AwaitReady waits until a quorum answers through node i. The node may not have caught up yet.
func (c *Cluster) AwaitReady(i int) {
	c.tb.Helper()
	node := c.cluster.Nodes[i]
	Eventually(c.tb, node.Name+" is ready", func() bool { return node.Ready(c.tb.Context()) == nil })
}

// Leader waits until a node says that it is the leader, and returns its index.
func (c *Cluster) Leader() int {
	c.tb.Helper()
	leader, err := c.cluster.Leader(c.tb.Context())
	if err != nil {
		c.tb.Fatal(err)
	}
	return slices.Index(c.cluster.Nodes, leader)
}

// Dial returns a client that is closed when the test ends.
func Dial(tb testing.TB, timeout time.Duration, addrs ...string) *api.Store {
	tb.Helper()
	store, err := client.Dial(addrs, client.Options{Timeout: timeout})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = store.Close() })
	return store
}
