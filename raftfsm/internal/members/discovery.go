package raftfsm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/disk/datadir"
	"github.com/onceward/onceward/raftfsm/internal/peer"
)

const (
	meetInterval = 100 * time.Millisecond // while blank or leaderless
	meetTimeout  = 500 * time.Millisecond

	// A cluster calls a member that is missing more often than this.
	summonsInterval = 2 * time.Second

	roundsBeforeLog = 20 // longer than a start or an election takes
)

// meeting is what came of asking who is at another member's address.
type meeting struct {
	name  string
	hello *peer.Hello // nil if nobody answered as that member
	err   error
}

func (n *node) meetPeers() []meeting {
	ctx, cancel := context.WithTimeout(n.life, meetTimeout)
	defer cancel()
	self := n.hello()
	names := self.Members
	if len(names) == 0 {
		names = self.Peers
	}
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == n.opts.Name })
	meetings := make([]meeting, len(names))
	var asking sync.WaitGroup
	for i, name := range names {
		asking.Go(func() {
			hello, err := n.network.Identify(ctx, name)
			if err == nil && self.ClusterId == "" && hello.ClusterId == "" && !slices.Equal(hello.Peers, self.Peers) {
				err = fmt.Errorf("it has other peers, %.200q", strings.Join(hello.Peers, ","))
			}
			meetings[i] = meeting{name, hello, err}
		})
	}
	asking.Wait()
	return meetings
}

// keepCompany brings a blank node into its cluster. From then on it finds out,
// whenever there is no leader, what stands in the way.
func (n *node) keepCompany() {
	began := time.Now()
	var troubled int // rounds for which the trouble has been the same
	every(n.life, meetInterval, nil, func() {
		r := n.replica.Load()
		if r != nil && r.leader() != (peer.Member{}) {
			n.trouble.Store(new("it has just lost one"))
			return
		}
		meetings := n.meetPeers()
		if n.life.Err() != nil {
			return
		}
		// A blank node's list may be from before its cluster grew, and name nobody who
		// knows better. Alone or in a pair, it first listens for a call.
		if from := n.network.Summoner(summonsInterval); r == nil && from != nil {
			meetings = append(meetings, meeting{name: from.Name, hello: from})
		} else if r == nil && len(meetings) < 2 && time.Since(began) < summonsInterval &&
			!slices.ContainsFunc(meetings, func(m meeting) bool { return m.hello.GetClusterId() != "" }) {
			return
		}
		trouble := describeTrouble(n.hello(), meetings)
		if *n.trouble.Swap(&trouble) != trouble {
			troubled = 0
		}
		if troubled++; troubled == roundsBeforeLog {
			n.opts.Logger.Warn("waiting for the cluster", "because", trouble)
		}
		act := n.checkCluster
		if r == nil {
			act = n.tryToJoin
		}
		if err := act(meetings); err != nil {
			_ = n.fatal.Set(err)
		}
	})
}

// checkCluster fails if a majority of the listed peers are another cluster. It passes over a
// newer one that has no member of this name, since this node's calls may stop that as a second store.
func (n *node) checkCluster(meetings []meeting) error {
	own := n.dir.Identity().ClusterID
	founded, _ := n.memory.public()
	counts := map[string]int{}
	for _, m := range meetings {
		if m.hello.GetFounded() > founded && !slices.Contains(m.hello.Members, n.opts.Name) {
			continue
		}
		if other := m.hello.GetClusterId(); other != "" && other != own {
			if counts[other]++; counts[other] >= majority(len(meetings)+1) {
				return fmt.Errorf("%s belongs to cluster %s, but its peers are cluster %.40q; %s", n.dir.Path(""), own, other, otherClusterAdvice)
			}
		}
	}
	return nil
}

func (n *node) tryToJoin(meetings []meeting) error {
	id, ok := chooseCluster(n.dir.Identity(), n.opts.Name, meetings)
	if !ok {
		return nil
	}
	id.Name, id.LogStore = n.opts.Name, string(cmp.Or(n.opts.LogStore, Bolt))
	meetings = inCluster(id.ClusterID, meetings)
	if err := n.checkOwnPeers(nil, nil, meetings); err != nil {
		return err
	}
	founded := n.opts.host.Wall().UnixMicro()
	if len(meetings) > 0 {
		founded = meetings[0].hello.Founded
	}
	if err := n.memory.join(founded); err != nil {
		return err
	}
	if err := n.fatal.Run(func() error { return n.createStorage(id) }); err != nil {
		return err
	}
	if id.Mode == datadir.Restored {
		// The others must not write a first entry of their own. With none they
		// cannot stand for election until this node has sent them its records.
		id.Mode, id.Founders = datadir.Cluster, nil
	}
	// From here on the node is a member, whatever happens to it.
	if err := n.dir.Save(id); err != nil {
		return err
	}
	n.network.SetSelf(n.hello())
	n.opts.Logger.Info("joined the cluster", "cluster", id.ClusterID, "id", id.NodeID, "founder", isFounder(id))
	return n.startReplica(nil)
}

// inCluster returns the meetings with nodes of one cluster.
func inCluster(id string, meetings []meeting) []meeting {
	return slices.DeleteFunc(slices.Clone(meetings), func(m meeting) bool { return m.hello.GetClusterId() != id })
}

// chooseCluster returns a blank node's identity with the cluster to join.
//
// It adopts the cluster that its peers are in. If they are all blank, one founds a
// cluster: the one that was restored, or else the first by name. It must have heard
// from every one of them, because a silent peer may hold a cluster's data, and this
// one would take its place.
func chooseCluster(id datadir.Identity, name string, meetings []meeting) (datadir.Identity, bool) {
	restored := id.Mode == datadir.Restored
	blank := map[string]string{name: id.NodeID}
	for _, m := range meetings {
		switch {
		case m.err != nil || m.hello.Restored:
		case m.hello.ClusterId == "":
			blank[m.name] = m.hello.NodeId
		case restored, id.ClusterID != "" && id.ClusterID != m.hello.ClusterId:
			return id, false
		default:
			id.ClusterID, id.Founders = m.hello.ClusterId, m.hello.Founders
		}
	}
	if len(blank) > len(meetings) && (restored || len(meetings) == 0 || name < meetings[0].name) {
		id.ClusterID, id.Founders = datadir.NewID(), blank
	}
	return id, id.ClusterID != ""
}

// isFounder reports whether the node has had a vote from the start.
func isFounder(id datadir.Identity) bool { return id.Founders[id.Name] == id.NodeID }

func majority(of int) int { return of/2 + 1 }

// every calls f at once, and then at each interval and each wake, until ctx ends.
func every(ctx context.Context, interval time.Duration, wake <-chan bool, f func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		f()
		select {
		case <-ticker.C:
		case <-wake:
		case <-ctx.Done():
		}
	}
}
