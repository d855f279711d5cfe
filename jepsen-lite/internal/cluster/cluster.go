// Package cluster runs `onceward serve` as separate processes on loopback, and
// has the means to harm them. Each link between two nodes passes through a relay.
//
// A method that does harm returns the function that undoes it. Harms may overlap,
// and be undone in any order.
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
)

// Config says what to run.
type Config struct {
	Binary        string   // from Build
	LogStores     []string // one for each node
	SnapshotBytes int64
	LogDir        string // gets a file for each node
}

// Cluster is the nodes, and the network between them.
type Cluster struct {
	Nodes   []*Node
	Network *Network

	dir         string // of the nodes' data
	reservation io.Closer

	mu    sync.Mutex
	exits []string
	err   error // of the harness, not of the store
}

// Start starts the nodes, and does not wait for them.
func Start(cfg Config) (*Cluster, error) {
	size := len(cfg.LogStores)
	addrs, reservation, err := launch.Reserve(2 * size)
	if err != nil {
		return nil, err
	}
	c := &Cluster{Network: newNetwork(), reservation: reservation}
	if err := c.start(cfg, addrs[:size], addrs[size:]); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) start(cfg Config, clientAddrs, peerAddrs []string) (err error) {
	if c.dir, err = os.MkdirTemp("", "jepsen-lite-"); err != nil {
		return err
	}
	for i, addr := range clientAddrs {
		name := fmt.Sprint("n", i+1)
		n := &Node{Name: name, Address: addr, peerAddress: peerAddrs[i], cluster: c, binary: cfg.Binary, dir: filepath.Join(c.dir, name)}
		if n.log, err = os.Create(filepath.Join(cfg.LogDir, name+".log")); err != nil {
			return err
		}
		c.Nodes = append(c.Nodes, n)
	}
	for i, n := range c.Nodes {
		var peers []string
		for j, other := range c.Nodes {
			addr := peerAddrs[j]
			if j != i {
				if addr, err = c.Network.relay(n, other, addr); err != nil {
					return err
				}
			}
			peers = append(peers, other.Name+"="+addr)
		}
		n.args = []string{
			"serve", "--name", n.Name, "--data", n.dir, "--listen", n.Address, "--peers", strings.Join(peers, ","),
			"--snapshot-bytes", strconv.FormatInt(cfg.SnapshotBytes, 10), "--log-store", cfg.LogStores[i],
		}
		n.Revive()
	}
	return c.Err()
}

// Close kills the nodes and removes their data. It also returns [Cluster.Err].
func (c *Cluster) Close() error {
	for _, n := range c.Nodes {
		n.Kill()
		c.check(n.log.Close())
	}
	c.Network.close()
	c.check(errors.Join(c.reservation.Close(), os.RemoveAll(c.dir)))
	return c.Err()
}

// Err returns what the harness itself has failed to do, which voids the run.
func (c *Cluster) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

func (c *Cluster) check(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.err = err
	}
}

// Exits describes each time that a node ended by itself.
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
		count += strings.Count(n.logFrom(0), message)
	}
	return count
}
