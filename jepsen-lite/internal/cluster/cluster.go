// Package cluster runs the nodes of a cluster, and injects faults into them. The nodes are either
// real processes (processes.go), or part of the simulator. Either way, the traffic between them
// crosses a [sim.Network], which can hold, delay or reset it.
//
// A method that injects a fault returns the function that undoes it. Faults may overlap, and may
// be undone in any order.
package cluster

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/onceward/onceward/internal/testing/sim"
)

// Config says what to run.
type Config struct {
	Seed          uint64
	LogStores     []string // the log store of each node; its length is the size of the cluster
	SnapshotBytes int64
	LogDir        string // receives a log file for each node
}

// Log returns the path of a node's log file.
func (cfg Config) Log(name string) string { return filepath.Join(cfg.LogDir, name+".log") }

// Cluster is the nodes, and the network between them.
type Cluster struct {
	Config
	Nodes   []*Node
	Network *sim.Network // on which each node's host has the node's name
	// Dial connects a client to a node's Address.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)

	release func() error // frees what the nodes ran on; it may be nil

	mu    sync.Mutex
	exits []string
	err   error         // the first failure of the harness itself, as opposed to the store
	idle  chan struct{} // closed when the idle time ends; nil outside one
}

// Start starts the nodes, and does not wait for them to be ready. After an error, c is closed.
func (c *Cluster) Start() error {
	for _, n := range c.Nodes {
		n.cluster = c
		c.noteError(os.WriteFile(c.Log(n.Name), nil, 0o666)) // LogDir may have the log of an earlier run
		if c.Err() == nil {
			n.Revive()
		}
	}
	if c.Err() != nil {
		return c.Close()
	}
	return nil
}

// Close kills the nodes and removes their data. It also returns [Cluster.Err].
func (c *Cluster) Close() error {
	for _, n := range c.Nodes {
		n.Kill()
	}
	if c.release != nil {
		c.noteError(c.release())
	}
	return c.Err()
}

// Err returns the first failure of the harness itself. If there is one, the run proves nothing.
func (c *Cluster) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

func (c *Cluster) noteError(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.err = err
	}
}

// Exits has a line for each time that a node ended without being told to.
func (c *Cluster) Exits() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.exits
}

func (c *Cluster) noteExit(text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.exits = append(c.exits, text)
}

// Logged returns how often the nodes have logged a message.
func (c *Cluster) Logged(message string) (count int) {
	for _, n := range c.Nodes {
		log, err := os.ReadFile(c.Log(n.Name))
		c.noteError(err)
		count += strings.Count(string(log), message)
	}
	return count
}

// Idle has everybody stop calling the cluster, so that simulated days cost next to nothing.
func (c *Cluster) Idle() (undo func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idle = make(chan struct{})
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		close(c.idle)
		c.idle = nil
	}
}

// AwaitActive waits until the cluster is not [Cluster.Idle].
func (c *Cluster) AwaitActive() {
	c.mu.Lock()
	idle := c.idle
	c.mu.Unlock()
	if idle != nil {
		<-idle
	}
}
