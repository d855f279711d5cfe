// Package cluster runs `onceward serve` as separate processes on loopback, and injects faults into
// them. Every connection between two nodes passes through a relay, which can hold, delay or reset it.
//
// A method that injects a fault returns the function that undoes it. Faults may overlap, and may
// be undone in any order.
package cluster

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/onceward/onceward/internal/harness/launch"
	"github.com/onceward/onceward/internal/testing/faulthook"
)

// Config says what to run.
type Config struct {
	Binary        string   // the onceward command, as made by Build
	LogStores     []string // the --log-store of each node; its length is the size of the cluster
	SnapshotBytes int64
	LogDir        string // receives a log file for each node
}

// Cluster is the nodes, and the network between them.
type Cluster struct {
	Nodes   []*Node
	Network *Network

	dir         string // holds the nodes' data directories
	reservation io.Closer

	mu    sync.Mutex
	exits []string
	err   error // the first failure of the harness itself, as opposed to the store
}

// Start starts the nodes, and does not wait for them to be ready.
func Start(cfg Config) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "jepsen-lite-")
	if err != nil {
		return nil, err
	}
	specs, reservation, err := launch.Layout(launch.Config{Binary: cfg.Binary, Dir: dir}, len(cfg.LogStores))
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	c := &Cluster{Network: newNetwork(), dir: dir, reservation: reservation}
	for i, spec := range specs {
		spec.Log = filepath.Join(cfg.LogDir, spec.Name+".log")
		spec.Flags = []string{"--snapshot-bytes", strconv.FormatInt(cfg.SnapshotBytes, 10), "--log-store", cfg.LogStores[i]}
		c.Nodes = append(c.Nodes, &Node{Name: spec.Name, Address: spec.Addr, spec: spec, cluster: c})
	}
	for _, n := range c.Nodes {
		c.noteError(os.WriteFile(n.spec.Log, nil, 0o666)) // LogDir may have the log of an earlier run
		c.noteError(c.routeThroughRelays(n))
		if c.Err() != nil {
			break
		}
		n.Revive()
	}
	if c.Err() != nil {
		return nil, c.Close()
	}
	return c, nil
}

// routeThroughRelays makes n dial a relay in place of each other node.
func (c *Cluster) routeThroughRelays(n *Node) error {
	var routes []byte
	for _, other := range c.Nodes {
		relay, err := c.Network.relay(n, other, other.spec.PeerAddr)
		if err != nil {
			return err
		}
		routes = fmt.Appendln(routes, other.spec.PeerAddr, relay)
	}
	return os.WriteFile(n.spec.Dir+faulthook.Routes, routes, 0o600)
}

// Close kills the nodes and removes their data. It also returns [Cluster.Err].
func (c *Cluster) Close() error {
	for _, n := range c.Nodes {
		n.Kill()
	}
	c.Network.close()
	c.noteError(errors.Join(c.reservation.Close(), os.RemoveAll(c.dir)))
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
		log, err := os.ReadFile(n.spec.Log)
		c.noteError(err)
		count += strings.Count(string(log), message)
	}
	return count
}
