package launch

import (
	"context"
	"fmt"
	"net"

	"github.com/onceward/onceward/api"
)

// Node is a member of a [Cluster]. It outlives the processes that run it in turn.
type Node struct {
	Spec
	*Process // the latest run; nil until the first Start

	client *api.Store // a client of this node alone
}

// Start starts a node that is new, or was stopped or killed. It does not wait for it to be ready.
func (n *Node) Start() error {
	if n.Process != nil && !n.stopping.Load() {
		return fmt.Errorf("%s has been started already", n.Name)
	}
	p, err := n.Launch()
	if err == nil {
		n.Process = p
	}
	return err
}

// Status asks the node for its own view of the cluster.
func (n *Node) Status(ctx context.Context) (api.Status, error) { return n.client.Admin().Status(ctx) }

// Ready returns nil if a quorum answers through the node.
func (n *Node) Ready(ctx context.Context) error {
	// Try the port first. The client backs off from a closed port, so it would be late to notice
	// that the node is up, and the time of a restart would be overstated.
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", n.Addr)
	if err != nil {
		return err
	}
	_ = conn.Close()
	return n.client.Admin().Ready(ctx)
}
