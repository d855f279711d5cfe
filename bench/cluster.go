package bench

import (
	"context"
	"slices"

	"github.com/onceward/onceward/internal/harness/launch"
)

// Cluster is three processes of `onceward serve` on loopback. They do not inherit the ONCEWARD_
// environment variables, and Ctrl-C at the terminal does not reach them.
type Cluster struct{ nodes *launch.Cluster }

// StartCluster starts three nodes of the onceward command at binary, and waits until all are ready.
// The flags are added to each node's command line. The nodes' data and logs go in dir, which the
// caller removes.
func StartCluster(ctx context.Context, binary, dir string, flags ...string) (*Cluster, error) {
	nodes, err := launch.StartCluster(ctx, launch.Config{Binary: binary, Dir: dir, Flags: flags})
	if err != nil {
		return nil, err
	}
	return &Cluster{nodes}, nil
}

// Addrs returns the nodes' addresses, for client.Dial.
func (c *Cluster) Addrs() []string { return slices.Clone(c.nodes.Addrs) }

// Close kills the nodes. If any of them had crashed, the error quotes its log.
func (c *Cluster) Close() error { return c.nodes.Close() }
