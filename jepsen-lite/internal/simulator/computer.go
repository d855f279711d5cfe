package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/testing/faulthook"
	"github.com/onceward/onceward/internal/testing/sim"
	"github.com/onceward/onceward/jepsen-lite/internal/cluster"
	"github.com/onceward/onceward/raftfsm"
)

const (
	clientPort, peerPort = "7400", "7401"

	// Bytes cross the network, and a log is synced, in from once to twice these times. That is
	// slow for a cluster, and so leaves fewer messages to simulate between one fault and the next.
	networkLatency = time.Millisecond
	syncLatency    = 3 * time.Millisecond
)

// newCluster returns a cluster of simulated computers, with TLS between them.
func newCluster(cfg cluster.Config) (*cluster.Cluster, error) {
	network := sim.NewNetwork(networkLatency)
	c := &cluster.Cluster{Config: cfg, Network: network, Dial: network.Attach("clients").Dial}
	authority, peers := sim.NewAuthority(), map[string]string{}
	for i, logStore := range cfg.LogStores {
		name := fmt.Sprint("n", i+1)
		peers[name] = name + ":" + peerPort
		config := authority.Issue(name)
		host := &computer{
			Computer: sim.NewComputer(network, name, cfg.Seed<<3+uint64(i)), network: network, logFile: cfg.Log(name),
			opts: raftfsm.Options{
				Name: name, Peers: peers, ClientAddress: name + ":" + clientPort, TLS: func() *tls.Config { return config },
				LogStore: raftfsm.LogStore(logStore), SnapshotBytes: cfg.SnapshotBytes,
			},
		}
		host.AddFault(slowLogSyncs)
		c.Nodes = append(c.Nodes, &cluster.Node{
			Name: name, Address: host.opts.ClientAddress, PeerAddress: peers[name], Computer: host, Simulated: host.Computer,
		})
	}
	return c, nil
}

// computer is a simulated [cluster.Computer].
type computer struct {
	*sim.Computer
	network *sim.Network
	opts    raftfsm.Options
	logFile string
	latest  atomic.Pointer[process]
}

// isLog reports whether a file holds the entries of a Raft log, or its term and vote.
func isLog(path string) bool {
	return strings.HasSuffix(path, "/raft.db") || strings.HasSuffix(path, ".log") || strings.Contains(path, ".large/")
}

// slowLogSyncs gives a sync of the log the time that it needs to overlap other events. Every other
// operation of a healthy disk takes no time.
func slowLogSyncs(ctx context.Context, op errorfs.Op) error {
	if op.Kind == errorfs.OpFileSync && isLog(op.Path) {
		backoff.Sleep(ctx, syncLatency+rand.N(syncLatency))
	}
	return nil
}

func (c *computer) Launch() (cluster.Process, error) {
	log, err := os.OpenFile(c.logFile, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return nil, err
	}
	p := newProcess(c, log)
	c.latest.Store(p)
	go p.run()
	return p, nil
}

func (c *computer) Erase() { c.Wipe() }

func (c *computer) SkewClock(offset time.Duration) (undo func()) {
	c.Clock.Step(offset)
	return func() { c.Clock.Step(-offset) }
}

// StallDisk blocks the syncs of the log, of tables and of the node's small files. It spares
// directories and manifests, because Pebble syncs those under a lock; see [sim.DiskFault].
func (c *computer) StallDisk() (undo func()) {
	return c.Stall(func(op errorfs.Op) bool {
		return op.Kind == errorfs.OpFileSync && (isLog(op.Path) || strings.HasSuffix(op.Path, ".sst") || strings.Contains(op.Path, ".json"))
	})
}

// CrashInInstall cuts the power, which is harder on an install than a kill.
func (c *computer) CrashInInstall(stage faulthook.Stage, operations int) (undo func()) {
	var begun atomic.Bool
	crash := faulthook.Countdown{Begin: func(reached faulthook.Stage) int {
		if reached == stage && begun.CompareAndSwap(false, true) {
			return operations
		}
		return 0
	}}
	return c.AddFault(func(_ context.Context, op errorfs.Op) error {
		if crash.EndsAt(op) {
			c.latest.Load().end(faulthook.CrashMessage, func() { c.LosePower(sim.Kept(rand.IntN(101))) })
		}
		return nil
	})
}
