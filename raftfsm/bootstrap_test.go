package raftfsm

import (
	"context"
	"maps"
	"path/filepath"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/testing/testkit"
	"github.com/onceward/onceward/raftfsm/internal/members"
	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// listOnly leaves the node with itself and these others in its peers, and returns a
// function that puts the rest back.
func (n *testNode) listOnly(others ...*testNode) (undo func()) {
	all := n.opts.Peers
	n.opts.Peers = map[string]string{n.opts.Name: n.address()}
	for _, other := range others {
		n.opts.Peers[other.opts.Name] = other.address()
	}
	return func() { n.opts.Peers = all }
}

func (c cluster) add(n *testNode) error {
	_, err := c[0].admin().AddMember(n.t.Context(), n.opts.Name, n.address())
	return err
}

func TestALoneFirstNodeGrowsOnlyOnceItListsTheOthers(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := newCluster(t)
		first, listAll := c[0], c[0].listOnly()
		c[:1].start()
		first.do(api.Mark{Key: "k"}, api.Claimed)
		c[1].start()
		c[2].start()
		wantError(t, c.add(c[1]), "restart n1 with --peers n1="+first.address()+",n2="+c[1].address())
		first.awaitMembers("n1")

		first.stop()
		listAll()
		c[:1].start()
		must(t, c.add(c[1]))
		must(t, c.add(c[2]))
		first.awaitMembers("n1 n2 n3")

		// With its old list it does not start: on its directory, alone or not, or emptied.
		first.stop()
		first.listOnly()
		first.wantRefused("restart n1 with --peers n1=" + first.address() + ",n2=" + c[1].address() + ",n3=" + c[2].address())
		listAll()
		c[:1].start()
		first.wipe()
		first.listOnly()
		first.start()
		first.awaitFailure("restart n1 with --peers")
		first.stop()
		listAll()
		c[:1].start()
		first.do(api.Mark{Key: "k"}, api.Replay)
	})
}

func TestNoChangeLeavesAMemberListingTooFew(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		c[2].stop()
		c[:2].leader() // n3 could not lead, without the address of n1
		c[2].listOnly(c[1])
		c[2].start()
		_, err := c[0].admin().RemoveMember(t.Context(), "n2")
		wantError(t, err, "restart n3 with --peers n1=")
		n4 := c.newcomer("n4")
		n4.start()
		wantError(t, c.add(n4), "restart n3 with --peers n1=")

		// One that is away cannot be asked, and finds out from its peers when it starts.
		c[2].stop()
		must(t, c.add(n4))
		c[0].awaitMembers("n1 n2 n3 n4")
		append(cluster{n4}, c[:2]...).leader().awaitHealthChecks()
		c[2].wantRefused("restart n3 with --peers n1=")

		// Its own log is no longer the measure of its list.
		_, err = c[0].admin().RemoveMember(t.Context(), "n2")
		must(t, err)
		c[0].awaitMembers("n1 n3 n4")
		cluster{c[0], n4}.leader().awaitHealthChecks()
		c[2].listOnly(n4)
		c[2].start()
	})
}

func TestASecondStoreStopsAndStaysStopped(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		second := c[0]
		second.do(api.Mark{Key: "k"}, api.Claimed)
		second.wipe()
		second.isolate(true)
		second.listOnly()
		c[:1].start()
		second.isolate(false)

		second.awaitFailure("a second store")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wantError(t, second.admin().Ready(ctx), "a second store")
		c[1].do(api.Mark{Key: "k"}, api.Replay)
		c.stop()
		second.wantRefused("a second store")

		second.wantRefused("delete " + filepath.Join(second.dir, members.StateFile))
		must(t, second.files().Remove(filepath.Join(second.dir, members.StateFile)))
		c[:1].start()
	})
}

// A cluster that has grown from two is as open to this as any that loses a majority.
func TestTheLastSurvivorStopsASecondStoreAndKeepsItsOwn(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		survivor := c[2]
		survivor.do(api.Mark{Key: "k"}, api.Claimed)
		c.wantSameState()
		c.leader().awaitHealthChecks()
		c.stop()
		for i, n := range c[:2] {
			n.wipe()
			n.listOnly(c[1-i])
		}
		c[:2].start()
		survivor.start()
		for _, n := range c[:2] {
			n.awaitFailure("a second store")
		}
		survivor.awaitProblem("knows no leader")
	})
}

func TestANodeAmongAnotherClusterIsToldToKeepItsDirectory(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		c.stop()
		putBack := c[2].keepCopy()
		for _, n := range c {
			n.wipe()
		}
		c.start()
		c[2].stop()
		putBack()
		c[2].wantRefused("they may be a second store: stop them")
	})
}

func TestANodeThatIsWaitingToBeAddedIsNoSecondStore(t *testing.T) {
	simulate(t, func(t *testing.T) {
		joiner := startCluster(t).newcomer("n4")
		joiner.start()
		joiner.awaitProblem("it is not a member")
		leftover := &peer.Hello{
			MinVersion: 1, MaxVersion: 9, ClusterId: "dead", Name: "n5", Members: []string{"n4", "n5", "n6"},
			Gossip: &peer.Gossip{Progress: map[string]*peer.Progress{"n5": {Term: 1}}},
		}
		testkit.Eventually(t, "it has been called", func() bool {
			_, _ = joiner.dialAs(nil, leftover, peer.Stream_IDENTIFY)
			return joiner.running.Load().network.LastDiscoveryCall(time.Minute).GetClusterId() == "dead"
		})
		joiner.replica().members.StopIfSecondStore()
		must(t, joiner.running.Load().fatal.Err())
	})
}

func TestNoOtherCallerStopsAStore(t *testing.T) {
	// Each case changes one thing about a caller that would stop a lone bootstrapper.
	for name, change := range map[string]func(n *testNode, caller *peer.Hello){
		"a newer store": func(_ *testNode, caller *peer.Hello) { caller.BootstrapTime = time.Now().UnixMicro() },
		"a leftover node of a cluster that was never in service": func(_ *testNode, caller *peer.Hello) { caller.Leads = false },
		"any, if its own bootstrap time is unknown": func(n *testNode, _ *peer.Hello) {
			n.stop()
			must(n.t, n.files().Remove(filepath.Join(n.dir, members.StateFile))) // as the release leaves a directory
			cluster{n}.start()
		},
		"any, once it has run for long": func(n *testNode, _ *peer.Hello) { n.clock.Advance(2 * time.Hour) },
		"a cluster with the same names": func(_ *testNode, caller *peer.Hello) {
			caller.Members = []string{"n1"}
		},
		"the cluster that it was recovered from": func(n *testNode, _ *peer.Hello) {
			n.stop()
			_, err := Recover(n.t.Context(), n.dir)
			must(n.t, err)
			cluster{n}.start()
		},
		"a member that it has removed": func(n *testNode, _ *peer.Hello) {
			n.stop()
			n2 := cluster{n}.newcomer("n2")
			n.opts.Peers = maps.Clone(n2.opts.Peers)
			cluster{n}.start()
			n2.start()
			must(n.t, cluster{n}.add(n2))
			n.awaitMembers("n1 n2")
			_, err := n.admin().RemoveMember(n.t.Context(), "n2")
			must(n.t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				n := newCluster(t, realFiles)[0]
				n.listOnly()
				cluster{n}.start()
				n.do(api.Mark{Key: "k"}, api.Claimed)
				caller := &peer.Hello{MinVersion: 1, MaxVersion: 9, ClusterId: "other", Name: "n2", Members: []string{"n1", "n2", "n3"}, Leads: true}
				change(n, caller)
				testkit.Eventually(t, "it reports the call", func() bool {
					_, err := n.dialAs(nil, caller, peer.Stream_IDENTIFY)
					return err != nil || n.status().Problem != ""
				})
				n.awaitHealthChecks()
				n.do(api.Mark{Key: "k"}, api.Replay)
			})
		})
	}
}
