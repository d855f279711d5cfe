package members

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/disk/datadir"
	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// DiscoveryInterval is how often [Node.Discover] should be called.
const DiscoveryInterval = 100 * time.Millisecond

const (
	discoveryTimeout = peer.Connect // for one round

	// A cluster calls a missing member at least once in any period of this length.
	discoveryCallWindow = 5 * peer.RoundTrip

	// A node logs its trouble after this many rounds, which is longer than a start or an election.
	roundsBeforeLog = 20
)

// Contact is the result of asking who is at another member's address. Other packages only pass it
// on; see [Config].
type Contact struct {
	name  string
	hello *peer.Hello // nil if nobody answered under that name
	err   error
}

// contactPeers calls the other members, or the listed peers if the node knows no members yet.
// The result is sorted by name.
func (n *Node) contactPeers() []Contact {
	ctx, cancel := context.WithTimeout(n.life, n.cfg.Scale.Of(discoveryTimeout))
	defer cancel()
	self := n.Hello()
	names := self.Members
	if len(names) == 0 {
		names = self.Peers
	}
	names = without(names, n.cfg.Name)
	found := make([]Contact, len(names))
	var asking sync.WaitGroup
	for i, name := range names {
		asking.Go(func() {
			hello, err := n.network.Identify(ctx, name)
			if err == nil && self.ClusterId == "" && hello.ClusterId == "" && !slices.Equal(hello.Peers, self.Peers) {
				err = fmt.Errorf("it has other peers, %.200q", strings.Join(hello.Peers, ","))
			}
			found[i] = Contact{name, hello, err}
		})
	}
	asking.Wait()
	return found
}

// Rejoin starts a node that has joined a cluster before. It fails if the peers that answer show the
// node's directory or its peer list to be wrong.
func (n *Node) Rejoin() error {
	found := n.contactPeers()
	if err := n.checkCluster(found); err != nil {
		return err
	}
	if err := n.cfg.Start(found); err != nil {
		return err
	}
	return n.checkOwnPeers(n.cfg.Manager().names(), n.run.Load(), inCluster(n.cfg.Dir.Identity().ClusterID, found))
}

// Discover runs one round of discovery, unless the node has a leader. An uninitialised node joins
// or bootstraps a cluster if it can. Any node works out its [Node.Trouble]. Calls must not overlap.
func (n *Node) Discover() {
	if n.firstRound.IsZero() {
		n.firstRound = time.Now()
	}
	m := n.cfg.Manager()
	if m != nil && m.Leader() != (peer.Member{}) {
		n.trouble.Store(new("it has just lost one")) // shown only once there is no leader
		return
	}
	found := n.contactPeers()
	if n.life.Err() != nil {
		return
	}
	act := n.checkCluster
	if m == nil {
		act = n.tryToJoin
		if caller := n.network.LastDiscoveryCall(n.cfg.Scale.Of(discoveryCallWindow)); caller != nil {
			found = append(found, Contact{name: caller.Name, hello: caller})
		} else if n.shouldAwaitCall(found) {
			return
		}
	}
	n.noteTrouble(found)
	if err := act(found); err != nil {
		_ = n.cfg.Fatal.Set(err)
	}
}

// shouldAwaitCall reports whether an uninitialised node should do nothing yet. Its peer list may
// date from before its cluster grew, and name no node that knows better. So if it lists fewer than
// three nodes, it first gives that cluster time to call. Otherwise it might bootstrap a second one.
func (n *Node) shouldAwaitCall(found []Contact) bool {
	return len(found) < 2 && time.Since(n.firstRound) < n.cfg.Scale.Of(discoveryCallWindow) &&
		!slices.ContainsFunc(found, func(c Contact) bool { return c.hello.GetClusterId() != "" })
}

// checkCluster fails if a majority of the nodes belong to one other cluster. It ignores a newer
// cluster that has no member with this node's name, because that may be a second store, which this
// node's calls will stop.
func (n *Node) checkCluster(found []Contact) error {
	own, bootstrapped := n.cfg.Dir.Identity().ClusterID, n.state.read().BootstrapTime
	counts := map[string]int{}
	for _, c := range found {
		other := c.hello.GetClusterId()
		if other == "" || other == own || c.hello.BootstrapTime > bootstrapped && !slices.Contains(c.hello.Members, n.cfg.Name) {
			continue
		}
		counts[other]++
		if counts[other] >= Majority(len(found)+1) {
			return fmt.Errorf("%s belongs to cluster %s, but its peers are cluster %.40q; %s", n.cfg.Dir.Path(""), own, other, otherClusterAdvice)
		}
	}
	return nil
}

// tryToJoin initialises and starts the node, if it can tell which cluster it belongs in.
func (n *Node) tryToJoin(found []Contact) error {
	id, ok := n.chooseCluster(found)
	if !ok {
		return nil
	}
	id.Name = n.cfg.Name
	found = inCluster(id.ClusterID, found)
	if err := n.checkOwnPeers(nil, nil, found); err != nil {
		return err
	}
	bootstrapped := n.cfg.Wall().UnixMicro()
	if len(found) > 0 {
		bootstrapped = found[0].hello.BootstrapTime
	}
	if err := n.state.save(func(s *savedState) { s.BootstrapTime = bootstrapped }); err != nil {
		return err
	}
	if err := n.cfg.Initialise(id); err != nil {
		return err
	}
	n.network.SetSelf(n.Hello())
	n.cfg.Logger.Info("joined the cluster", "cluster", id.ClusterID, "id", id.NodeID, "initial_voter", IsInitialVoter(n.cfg.Dir.Identity()))
	return n.cfg.Start(nil)
}

// inCluster returns the contacts with the nodes of one cluster.
func inCluster(id string, found []Contact) []Contact {
	return slices.DeleteFunc(slices.Clone(found), func(c Contact) bool { return c.hello.GetClusterId() != id })
}

// chooseCluster returns an uninitialised node's identity with the cluster filled in, or false if
// the node has to wait.
//
// The node adopts the cluster that its peers are in. If all of them are uninitialised, one node
// bootstraps a cluster: the one that was restored from a backup, or else the first by name. It must
// have heard from every peer, because a silent peer may hold the data of a cluster that the new one
// would displace.
func (n *Node) chooseCluster(found []Contact) (datadir.Identity, bool) {
	dir, name := n.cfg.Dir, n.cfg.Name
	id := dir.Identity()
	restored := id.Mode == datadir.Restored
	uninitialised := map[string]string{name: id.NodeID}
	for _, c := range found {
		switch {
		case c.err != nil || c.hello.Restored:
		case c.hello.ClusterId == "":
			uninitialised[c.name] = c.hello.NodeId
		case restored, id.ClusterID != "" && id.ClusterID != c.hello.ClusterId:
			return id, false
		default:
			id.ClusterID, id.InitialVoters = c.hello.ClusterId, c.hello.InitialVoters
		}
	}
	first := len(found) == 0 || name < found[0].name
	if len(uninitialised) > len(found) && (restored || first && !n.cfg.NoBootstrap) {
		id.ClusterID, id.InitialVoters = dir.NewID(), uninitialised
	}
	return id, id.ClusterID != ""
}

// IsInitialVoter reports whether the node is one of those that its cluster was bootstrapped with.
func IsInitialVoter(id datadir.Identity) bool { return id.InitialVoters[id.Name] == id.NodeID }

// without returns a copy of all with one value left out.
func without[T comparable](all []T, one T) []T {
	return slices.DeleteFunc(slices.Clone(all), func(v T) bool { return v == one })
}
