package raftfsm

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/env"
	"github.com/onceward/onceward/internal/testing/sim"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestMain(m *testing.M) {
	testkit.KeepFilesInMemory()
	testkit.Main(m)
}

// simulate runs a test on a fake clock, beside other tests. It panics if the test leaves a
// goroutine behind. A test with subtests calls it in each, since synctest allows none inside.
func simulate(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	synctest.Test(t, test)
}

// simulateFailure is simulate for a test in which storage fails. Goroutines that meet a failed
// disk block for ever by design (see package lsm), so this one lets them stay.
func simulateFailure(t *testing.T, test func(*testing.T)) {
	defer func() {
		if p := recover(); p != nil && !strings.Contains(fmt.Sprint(p), "main bubble goroutine has exited") {
			panic(p)
		}
	}()
	simulate(t, test)
}

// lab is a simulated network, and the nodes on it.
type lab struct {
	t       *testing.T
	network *sim.Network
	nodes   cluster
}

// newLab returns a network on which a round trip takes from 1 to 2 ms. It must take some time, or a
// caller in a loop would keep the fake clock from moving.
func newLab(t *testing.T) *lab { return &lab{t: t, network: sim.NewNetwork(500 * time.Microsecond)} }

type cluster []*testNode

// newCluster prepares three nodes, and starts none. The second has the default log store, Pebble.
func (l *lab) newCluster(adjust ...func(*Options)) (c cluster) {
	for i, logStore := range []LogStore{Bolt, "", Bolt} {
		c = append(c, l.newNode(fmt.Sprint("n", i+1), Options{LogStore: logStore}, adjust...))
	}
	for _, n := range c {
		n.list(c)
	}
	return c
}

func newCluster(t *testing.T, adjust ...func(*Options)) cluster {
	return newLab(t).newCluster(adjust...)
}

func startCluster(t *testing.T, adjust ...func(*Options)) cluster {
	c := newCluster(t, adjust...)
	c.start()
	return c
}

// startAnother starts a second cluster on the same network, with the same names.
func (c cluster) startAnother(adjust ...func(*Options)) cluster {
	other := c[0].lab.newCluster(adjust...)
	other.start()
	return other
}

// newcomer prepares a node that lists the nodes of c and itself. They do not list it.
func (c cluster) newcomer(name string) *testNode {
	n := c[0].lab.newNode(name, c[0].opts)
	n.list(c)
	return n
}

// newLoneNode has no peer to mend what it has lost, so any loss shows in its answers.
func newLoneNode(t *testing.T, logStore LogStore, adjust ...func(*Options)) *testNode {
	return newLab(t).newNode("n1", Options{LogStore: logStore}, adjust...)
}

// oftenSnapshots makes a node truncate its log after about 64 small entries.
func oftenSnapshots(o *Options) { o.SnapshotBytes = 64 * entryOverhead }

// pebbleLog lets a node vote while its log is stalled, since Bolt then holds only the vote.
func pebbleLog(o *Options) { o.LogStore = Pebble }

// realFiles keeps a node's directory on the real disk, which Check, Recover, Restore and the real
// Bolt need. The faults of its computer's disk then have no effect.
func realFiles(o *Options) { o.Env.FS, o.Env.Lock = env.System().FS, env.System().Lock }

// start starts the nodes, and waits until each answers.
func (c cluster) start() {
	c[0].t.Helper()
	for _, n := range c {
		n.start()
	}
	for _, n := range c {
		must(n.t, n.admin().Ready(n.t.Context()))
	}
}

func (c cluster) stop() {
	for _, n := range c {
		n.stop()
	}
}

func (c cluster) without(n *testNode) cluster {
	return slices.DeleteFunc(slices.Clone(c), func(other *testNode) bool { return other == n })
}

// leader waits for one of c to lead.
func (c cluster) leader() *testNode {
	i := -1
	testkit.Eventually(c[0].t, "there is a leader", func() bool {
		i = slices.IndexFunc(c, func(n *testNode) bool { return n.running.Load() != nil && n.status().Role == api.RoleLeader })
		return i >= 0
	})
	return c[i]
}

func (c cluster) follower() *testNode { return c.without(c.leader())[0] }

// wantSameState waits until the nodes have applied the same entries, and
// compares all that each has stored.
func (c cluster) wantSameState() {
	t := c[0].t
	t.Helper()
	hashes := make([]api.StateHash, len(c))
	testkit.Eventually(t, "the nodes are at one index", func() bool {
		for i, n := range c {
			var err error
			if hashes[i], err = n.store().Admin().StateHash(t.Context(), 0); err != nil || hashes[i].Index != hashes[0].Index {
				return false
			}
		}
		return true
	})
	for _, hash := range hashes {
		if hash.Hash != hashes[0].Hash {
			t.Errorf("%+v and %+v differ", hashes[0], hash)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}
