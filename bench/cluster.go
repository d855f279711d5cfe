package bench

import (
	"context"
	"slices"

	"github.com/onceward/onceward/internal/harness/launch"
)

// Cluster is three processes of `onceward serve` on loopback. They do not see
// the ONCEWARD_ variables, nor the terminal's Ctrl-C.
type Cluster struct{ nodes *launch.Cluster }

// StartCluster runs the onceward command at binary three times, with flags
// added to each node's, and waits until all are ready. Their data and logs go
// in dir, which the caller removes.
func StartCluster(ctx context.Context, binary, dir string, flags ...string) (*Cluster, error) {
	nodes, err := launch.StartCluster(ctx, launch.Config{Binary: binary, Dir: dir, Flags: flags})
	if err != nil {
		return nil, err
	}
	return &Cluster{nodes}, nil
}

// Addrs returns the nodes' addresses, for client.Dial.
func (c *Cluster) Addrs() []string { return slices.Clone(c.nodes.Addrs) }

// Close kills the nodes. Its error has the log of any that had ended by itself.
func (c *Cluster) Close() error { return c.nodes.Close() }
