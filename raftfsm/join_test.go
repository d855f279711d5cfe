package raftfsm

import (
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestAClusterFormsInAnyOrderOnceAllAreUp(t *testing.T) {
	simulate(t, func(t *testing.T) {
		for _, order := range [][3]int{{0, 1, 2}, {2, 1, 0}, {1, 0, 2}} {
			c := newCluster(t)
			first, last := c[order[0]], c[order[2]]
			first.start()
			c[order[1]].start()
			first.awaitProblem("has not joined a cluster yet: " + last.opts.Name)
			cluster{last}.start()
			for _, n := range c {
				must(t, n.store().Admin().Ready(t.Context()))
				status := n.status()
				if status.Cluster != last.status().Cluster || len(status.Members) != 3 ||
					slices.ContainsFunc(status.Members, func(m api.Member) bool { return !m.Voter }) {
					t.Errorf("order %v: %+v", order, status)
				}
			}
			c.stop()
		}
	})
}

func TestNodesWithDifferentListsFormNothing(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := newCluster(t)
		c[2].opts.Peers["n4"] = "n4:7401"
		for _, n := range c {
			n.start()
		}
		c[0].awaitProblem(`n3: it has other peers, "n1,n2,n3,n4"`)
		c[0].wantUnavailable(api.Mark{Key: "k"})
	})
}

// The node wiped is the one that bootstraps clusters, so it has that to resist too.
func TestAWipedNodeRejoinsAsANewMember(t *testing.T) {
	for name, written := range map[string]int{"of an unused cluster": 0, "by snapshot": 150} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				c := startCluster(t, oftenSnapshots)
				c[0].markEach("k", written, api.Claimed)
				wiped, oldID, clusterID := c[0], c[0].id(), c[0].status().Cluster
				wiped.wipe()
				cluster{wiped}.start()
				wiped.markEach("k", min(written, 5), api.Replay)

				var members []api.Member
				testkit.Eventually(t, "it has a vote", func() bool {
					members = c[1].status().Members
					return members[0].ID == wiped.id() && members[0].Voter
				})
				if wiped.id() == oldID || len(members) != 3 || wiped.status().Cluster != clusterID {
					t.Errorf("it was %s in %s, and the members are now %+v", oldID, clusterID, members)
				}
				c.wantSameState()
				c[1].stop()
				wiped.do(api.Mark{Key: "needs its vote"}, api.Claimed)
			})
		})
	}
}

func TestAWipedMajorityAnswersNothing(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		c[0].do(api.Mark{Key: "k"}, api.Claimed)
		clusterID := c[0].status().Cluster
		c.stop()
		for _, n := range c[:2] {
			n.wipe()
			n.start()
		}
		c[0].awaitProblem("has not joined a cluster yet: n3")
		c[2].start()
		for _, n := range c {
			n.awaitProblem("if a majority have lost their directories")
			if got := n.status().Cluster; got != clusterID {
				t.Errorf("%s is in cluster %q", n.opts.Name, got)
			}
		}
		c[0].wantUnavailable(api.Mark{Key: "k"})
	})
}

func TestAStrayNodeEvictsNobody(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		away, id := c[2], c[2].id()
		away.stop()
		stray := c.newcomer("n3")
		stray.opts.Peers = away.opts.Peers // so it takes itself to be at an address that is not its own
		stray.start()
		testkit.Eventually(t, "the stray has found the cluster", func() bool { return stray.status().Cluster != "" })
		stray.wantUnavailable(api.Lookup{Key: "k"})
		c[:2].leader().awaitProblem("no answer from n3")
		if members := c[0].status().Members; len(members) != 3 || members[2].ID != id {
			t.Errorf("the members are now %+v", members)
		}
	})
}

func TestADirectoryRemembersItsLogStore(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, pebbleLog)
		c[0].do(api.Mark{Key: "k"}, api.Claimed)
		c.stop()
		for _, n := range c {
			n.opts.LogStore = ""
		}
		c.start()
		c[0].do(api.Mark{Key: "k"}, api.Replay)
		_, err := c[0].files().Stat(filepath.Join(c[0].dir, logFile+".pebble"))
		must(t, err)
	})
}

func TestOpenRefusesWhatCannotWork(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, realFiles)
		n, other := c[0], c.startAnother(realFiles)
		n.stop()
		other[0].stop()
		standalone := t.TempDir()
		store, err := engine.Open(standalone, engine.Options{})
		must(t, err)
		must(t, store.Close())
		taken, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		defer taken.Close()

		for remedy, spoil := range map[string]func(dir *string, o *Options){
			"in use by process":                   func(dir *string, _ *Options) { *dir = c[1].dir },
			"holds a standalone store":            func(dir *string, _ *Options) { *dir = standalone },
			"but its peers are cluster":           func(dir *string, _ *Options) { *dir = other[0].dir },
			"belongs to the node n1, not to n2":   func(_ *string, o *Options) { o.Name = "n2" },
			"stop what is using it":               func(_ *string, o *Options) { o.Listen, o.Listener = taken.Addr().String(), nil },
			`"n4" is not one of the peers`:        func(_ *string, o *Options) { o.Name = "n4" },
			"n1 and n2 have the same address":     func(_ *string, o *Options) { o.Peers["n2"] = n.address() },
			`"http://a:1", must be host:port`:     func(_ *string, o *Options) { o.Peers["n2"] = "http://a:1" },
			`"a@b" is not a name`:                 func(_ *string, o *Options) { o.Peers["a@b"] = "a:1" },
			"has the log store bolt, not pebble":  func(_ *string, o *Options) { o.LogStore = Pebble },
			`"wal" is neither bolt nor pebble`:    func(_ *string, o *Options) { o.LogStore = "wal" },
			"400µs is under the least, 50ms":      func(_ *string, o *Options) { o.ElectionTimeout = 400 * time.Microsecond },
			"6m40s is over the most, 10s":         func(_ *string, o *Options) { o.ElectionTimeout = 400 * time.Second },
			"there are 0, and a cluster has from": func(_ *string, o *Options) { o.Peers = nil },
		} {
			dir, opts := n.dir, n.newProcess()
			opts.Peers = maps.Clone(opts.Peers)
			spoil(&dir, &opts)
			store, err := Open(dir, opts)
			if wantError(t, err, remedy); err == nil {
				_ = store.Close()
			}
		}
		cluster{n}.start() // none of that has harmed it

		n.stop()
		log := filepath.Join(n.dir, logFile)
		for _, forget := range []func() error{
			func() error { return os.Rename(filepath.Join(other[0].dir, logFile), log) },
			func() error { return os.Truncate(log, 0) },
			func() error { return os.Remove(log) },
		} {
			must(t, forget())
			n.wantRefused("empty the directory, and the node joins as a new member")
		}
	})
}
