// Package launch runs a cluster of three `onceward serve` processes on loopback.
//
// The nodes see none of the user's ONCEWARD_ variables. Ctrl-C at the terminal
// does not reach them, so the program can still use them as it cleans up. They
// end with [Cluster.Close], and on Linux with the program, however it ends.
package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/client"
)

const (
	size = 3

	// patience is far longer than a node takes to start, catch up or stop.
	patience  = 2 * time.Minute
	pollEvery = 10 * time.Millisecond
)

// Config describes a cluster.
type Config struct {
	Binary string   // the onceward command
	Dir    string   // gets each node's data and log; the caller removes it
	Flags  []string // added to each node's
}

// Cluster is three nodes. One goroutine at a time may stop and start them.
type Cluster struct {
	Addrs []string // of the nodes' HTTP APIs
	Nodes []*Node

	reservation io.Closer
}

// Start starts a cluster, and returns when every node is ready. ctx bounds only that.
func Start(ctx context.Context, cfg Config) (*Cluster, error) {
	if err := os.MkdirAll(cfg.Dir, 0o700); err != nil {
		return nil, err
	}
	addrs, reservation, err := Reserve(2 * size)
	if err != nil {
		return nil, err
	}
	c := &Cluster{Addrs: addrs[:size:size], reservation: reservation}
	if err := c.start(ctx, cfg, addrs[size:]); err != nil {
		for _, n := range c.Nodes {
			n.Kill()
		}
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, cfg Config, peerAddrs []string) (err error) {
	var names, peers []string
	for i, addr := range peerAddrs {
		names = append(names, fmt.Sprintf("n%d", i+1))
		peers = append(peers, names[i]+"="+addr)
	}
	for i, name := range names {
		n := &Node{Name: name, Addr: c.Addrs[i], Dir: filepath.Join(cfg.Dir, name), binary: cfg.Binary}
		n.args = slices.Concat([]string{"serve", "--name", name, "--data", n.Dir, "--listen", n.Addr, "--peers", strings.Join(peers, ",")}, cfg.Flags)
		if n.client, err = client.Dial([]string{n.Addr}, client.Options{Timeout: time.Second}); err != nil {
			return err
		}
		c.Nodes = append(c.Nodes, n)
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

// AwaitReady waits until a quorum answers through n, and n itself has applied
// all that the leader had by then. A node that only forwards is not ready.
func (c *Cluster) AwaitReady(ctx context.Context, n *Node) error {
	if err := c.await(ctx, n.Name+" to answer", n.answers); err != nil {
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

// Leader waits until a node says that it leads.
func (c *Cluster) Leader(ctx context.Context) (*Node, error) {
	n, _, err := c.leader(ctx)
	return n, err
}

func (c *Cluster) leader(ctx context.Context) (leader *Node, status api.Status, err error) {
	err = c.await(ctx, "a leader", func(ctx context.Context) error {
		for _, n := range c.Nodes {
			if n.process == nil {
				continue
			}
			if s, err := n.Status(ctx); err == nil && s.Role == api.RoleLeader {
				leader, status = n, s
				return nil
			}
		}
		return errors.New("no node leads")
	})
	return leader, status, err
}

// await polls until try succeeds. It gives up at once if a node has died.
func (c *Cluster) await(ctx context.Context, what string, try func(context.Context) error) error {
	deadline := time.Now().Add(patience)
	for poll := time.Tick(pollEvery); ; <-poll {
		err := try(ctx)
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		for _, n := range c.Nodes {
			if err := n.died(); err != nil {
				return err
			}
		}
		if time.Now().After(deadline) {
			err = fmt.Errorf("waited %s for %s: %w", patience, what, err)
			for _, n := range c.Nodes {
				err = errors.Join(err, n.failure("may know why"))
			}
			return err
		}
	}
}

// Close kills the nodes. Its error has the log of any that had ended by itself.
func (c *Cluster) Close() (err error) {
	for _, n := range c.Nodes {
		err = errors.Join(err, n.died(), n.client.Close())
		n.Kill()
	}
	return errors.Join(err, c.reservation.Close())
}
