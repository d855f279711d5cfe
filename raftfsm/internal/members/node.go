// Package members decides which nodes make up a cluster. Raft trusts its configuration and every
// member's disk, so this package keeps out the nodes that would betray that trust.
//
// A [Node] finds or bootstraps the cluster (discovery.go), and decides which peers may connect
// (gate.go). Once Raft runs, a [Manager] reads its configuration. On the leader, the manager also
// checks the members' health (health.go) and changes the configuration (changes.go).
//
// What always holds:
//   - A node with an empty directory has a new id, and gets a vote only once it has caught up,
//     unless it is one of the nodes that bootstrap the cluster.
//   - A cluster is bootstrapped only if every listed peer answers and is uninitialised; see also
//     peerlist.go and secondstore.go.
//   - No vote or entry passes to or from a node that is known to be an old copy (oldcopy.go), or
//     to have been removed (retired.go).
//   - A voter is removed only if a majority of the remaining voters answer and keep up.
package members

import (
	"context"
	"crypto/tls"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/engine/driver"
	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/disk/datadir"
	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// Max is the largest number of members that a cluster may have.
const Max = 9

// Majority returns how many of that many voters are a quorum.
func Majority(of int) int { return of/2 + 1 }

// Config is what a [Node] needs from the process that it runs in.
type Config struct {
	Dir           *datadir.Dir
	Name          string
	Peers         map[string]string // the peer list: addresses by name, this node's too
	NoBootstrap   bool              // An empty node may only join a cluster.
	ClientAddress string
	MaxVersion    driver.Version // the newest rules that this node has
	Wall          func() time.Time
	Scale         peer.Scale // of every time limit in this package
	Fatal         *disk.Fatal
	Logger        *slog.Logger

	// Initialise creates the storage of an uninitialised node, and saves id as its identity.
	Initialise func(id datadir.Identity) error

	// Start starts Raft. Before Raft runs, it must pass found to [Node.BeginRun].
	Start func(found []Contact) error

	// Manager returns the node's manager, or nil until Start has finished its work.
	Manager func() *Manager
}

// Node is one node's standing in its cluster: which cluster that is, whether the node's directory
// can be trusted, and which other nodes it lets in. It exists for the whole run, including the time
// before the node has joined a cluster.
type Node struct {
	cfg       Config
	life      context.Context
	peerNames []string // sorted
	state     *state
	network   *peer.Network

	run     atomic.Pointer[peer.Progress] // how far the log was at this start; nil until BeginRun
	trouble atomic.Pointer[string]        // see Trouble

	// Only Discover uses these.
	firstRound     time.Time
	troubledRounds int // for how many rounds the trouble has been the same
}

// Open reads what the node remembers of its cluster. It fails if an earlier run found the directory
// to be an old copy or a second store. The end of life cuts short any call to another node.
func Open(life context.Context, cfg Config) (*Node, error) {
	state, err := openState(cfg.Dir)
	if err != nil {
		return nil, err
	}
	n := &Node{cfg: cfg, life: life, peerNames: slices.Sorted(maps.Keys(cfg.Peers)), state: state}
	n.trouble.Store(new("it has just started"))
	return n, nil
}

// Listen opens the peer network on listener, with this node deciding whom it admits. Call it
// once, before any other method. The caller closes the network.
func (n *Node) Listen(listener net.Listener, dial peer.Dialer, config func() *tls.Config) *peer.Network {
	n.network = peer.Listen(listener, dial, n.Hello(), n.cfg.Peers, config, gate{n})
	n.network.SetScale(n.cfg.Scale)
	return n.network
}

// Hello returns how the node describes itself to its peers at present.
func (n *Node) Hello() *peer.Hello {
	id := n.cfg.Dir.Identity()
	hello := &peer.Hello{
		MinVersion: uint32(driver.Version1), MaxVersion: uint32(n.cfg.MaxVersion),
		ClusterId: id.ClusterID, NodeId: id.NodeID, InitialVoters: id.InitialVoters, Restored: id.Mode == datadir.Restored,
		Name: n.cfg.Name, Peers: n.peerNames, ClientAddress: n.cfg.ClientAddress,
		BootstrapTime: n.state.read().BootstrapTime, AddedAt: n.state.read().AddedAt, Gossip: n.Gossip(),
	}
	if n.run.Load() != nil {
		hello.Runs = n.state.read().Runs
	}
	if m := n.cfg.Manager(); m != nil {
		hello.Members, hello.Leads = m.names(), m.Leader() == m.self
		hello.MinVersion = uint32(m.cfg.Machine.Position().Version)
	} else if hello.Restored { // restored records get the latest version
		hello.MinVersion = hello.MaxVersion
	}
	return hello
}
