package testkit

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/client"
)

// Cluster is three processes of `onceward serve`.
type Cluster struct {
	Addrs []string   // of their HTTP APIs
	Nodes []*Process // the latest run of each
	Peers string     // as --peers takes them

	tb     testing.TB
	binary string
	dir    string
	flags  []string
	each   []*api.Store // a client of each node alone
}

// StartCluster starts a cluster, with flags added to each node's, and waits
// until every node answers.
func StartCluster(tb testing.TB, binary string, flags ...string) *Cluster {
	tb.Helper()
	const size = 3
	addrs := Addresses(tb, 2*size)
	var peers []string
	for i, addr := range addrs[size:] {
		peers = append(peers, nodeName(i)+"="+addr)
	}
	c := &Cluster{
		Addrs: addrs[:size], Nodes: make([]*Process, size), Peers: strings.Join(peers, ","),
		tb: tb, binary: binary, dir: tb.TempDir(),
		flags: slices.Concat([]string{"--peers", strings.Join(peers, ",")}, flags),
	}
	for i, addr := range c.Addrs {
		c.Start(i)
		c.each = append(c.each, Dial(tb, time.Second, addr))
	}
	for i := range c.Addrs {
		c.AwaitReady(i)
	}
	return c
}

// Dir returns the directory of node i.
func (c *Cluster) Dir(i int) string { return filepath.Join(c.dir, nodeName(i)) }

func nodeName(i int) string { return fmt.Sprintf("n%d", i+1) }

// Start starts node i on its directory, and does not wait for it.
func (c *Cluster) Start(i int) {
	c.tb.Helper()
	args := []string{"serve", "--name", nodeName(i), "--data", c.Dir(i), "--listen", c.Addrs[i]}
	c.Nodes[i] = Start(c.tb, c.binary, append(args, c.flags...)...)
}

// Use makes later starts run another binary.
func (c *Cluster) Use(binary string) { c.binary = binary }

// AwaitReady waits until a quorum answers through node i.
func (c *Cluster) AwaitReady(i int) {
	c.tb.Helper()
	Eventually(c.tb, nodeName(i)+" is ready", func() bool { return c.each[i].Admin().Ready(c.tb.Context()) == nil })
}

// Leader waits until a node says that it leads, and returns its number.
func (c *Cluster) Leader() (leader int) {
	c.tb.Helper()
	Eventually(c.tb, "there is a leader", func() bool {
		leader = slices.IndexFunc(c.each, func(node *api.Store) bool {
			status, err := node.Admin().Status(c.tb.Context())
			return err == nil && status.Role == api.RoleLeader
		})
		return leader >= 0
	})
	return leader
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
