package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/client"
)

const (
	clusterSize  = 3
	pollInterval = 10 * time.Millisecond
)

// Cluster is three nodes, or one standalone store. Only one goroutine at a time may stop and start them.
type Cluster struct {
	Addrs []string // the addresses of the nodes' HTTP APIs
	Nodes []*Node

	reservation io.Closer
}

// NewCluster lays out a cluster, and starts none of its nodes.
func NewCluster(cfg Config) (*Cluster, error) {
	if err := os.MkdirAll(cfg.Dir, 0o700); err != nil {
		return nil, err
	}
	specs, reservation, err := Layout(cfg, clusterSize)
	if err != nil {
		return nil, err
	}
	if cfg.Standalone {
		specs, specs[0].Peers = specs[:1], ""
	}
	c := &Cluster{Addrs: make([]string, len(specs)), reservation: reservation}
	for i, spec := range specs {
		store, err := client.Dial([]string{spec.Addr}, client.Options{Timeout: time.Second})
		if err != nil {
			return nil, errors.Join(err, c.Close())
		}
		c.Addrs[i], c.Nodes = spec.Addr, append(c.Nodes, &Node{Spec: spec, client: store})
	}
	return c, nil
}

// StartCluster starts a cluster, and returns when every node is ready. ctx bounds only that wait.
func StartCluster(ctx context.Context, cfg Config) (*Cluster, error) {
	c, err := NewCluster(cfg)
	if err != nil {
		return nil, err
	}
	if err := c.Start(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Start starts every node, and waits until all are ready.
func (c *Cluster) Start(ctx context.Context) error {
	for _, n := range c.Nodes {
		if err := n.Start(); err != nil {
			return err
		}
	}
	for _, n := range c.Nodes {
		if err := c.AwaitReady(ctx, n); err != nil {
			return err
		}
	}
	return nil
}

// AwaitReady waits until a quorum answers through n, and n itself has applied every entry that the
// leader had applied by then. A node that can only forward calls does not count as ready.
func (c *Cluster) AwaitReady(ctx context.Context, n *Node) error {
	if err := c.await(ctx, n.Name+" to answer", n.Ready); err != nil {
		return err
	}
	_, target, err := c.leader(ctx)
	if err != nil {
		return err
	}
	return c.await(ctx, n.Name+" to catch up", func(ctx context.Context) error {
		status, err := n.Status(ctx)
		if err == nil && status.AppliedIndex < target.AppliedIndex {
			return fmt.Errorf("it has applied %d entries of %d", status.AppliedIndex, target.AppliedIndex)
		}
		return err
	})
}

// Leader waits until a node says that it is the leader.
func (c *Cluster) Leader(ctx context.Context) (*Node, error) {
	n, _, err := c.leader(ctx)
	return n, err
}

func (c *Cluster) leader(ctx context.Context) (leader *Node, status api.Status, err error) {
	err = c.await(ctx, "a leader", func(ctx context.Context) error {
		for _, n := range c.Nodes {
			if n.Process != nil && n.hasExited() {
				continue // asking it would cost a whole timeout
			}
			if s, err := n.Status(ctx); err == nil && (s.Role == api.RoleLeader || s.Role == api.RoleStandalone) {
				leader, status = n, s
				return nil
			}
		}
		return errors.New("no node leads")
	})
	return leader, status, err
}

func (c *Cluster) await(ctx context.Context, what string, probe func(context.Context) error) error {
	var servers []*Process
	for _, n := range c.Nodes {
		if n.Process != nil {
			servers = append(servers, n.Process)
		}
	}
	return Await(ctx, what, servers, pollInterval, probe)
}

// Close kills the nodes. If any of them had crashed, the error quotes its log.
func (c *Cluster) Close() (err error) {
	for _, n := range c.Nodes {
		if n.Process != nil {
			err = errors.Join(err, n.Close())
		}
		err = errors.Join(err, n.client.Close())
	}
	return errors.Join(err, c.reservation.Close())
}
