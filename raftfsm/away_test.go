package raftfsm

import (
	"slices"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/testing/testkit"
	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// startFour returns a running cluster of four.
func startFour(t *testing.T) cluster {
	c := startCluster(t)
	c = append(c, c.newcomer("n4"))
	c[3].start()
	must(t, c.add(c[3]))
	c[0].awaitMembers("n1 n2 n3 n4")
	return c
}

// remove removes a member, and waits until all the running nodes know that.
func (c cluster) remove(n *testNode) {
	_, err := c[0].admin().RemoveMember(n.t.Context(), n.opts.Name)
	must(n.t, err)
	c[0].do(api.Mark{Key: "without " + n.opts.Name}, api.Claimed)
	c.without(n).leader().awaitHealthChecks()
}

// While n3 is away, n4 is added and n2 is removed. Then n1 dies, which leaves n3 and n4 as the
// majority. Only n4 can lead, and n3 does not know that it is a member.
func TestANodeThatWasAwayElectsAMemberThatItDoesNotKnow(t *testing.T) {
	for name, prepare := range map[string]func(*testNode){
		"under its retired id": func(*testNode) {},
		"under a new id":       func(n4 *testNode) { n4.wipe(); n4.start() },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				c := startFour(t)
				away, n4 := c[2], c[3]
				c.remove(n4)
				away.stop()
				prepare(n4)
				n4.awaitProblem("it is not a member")
				must(t, c.add(n4))
				c[0].awaitMembers("n1 n2 n3 n4")
				c.without(away).remove(c[1])
				c[0].do(api.Mark{Key: "pay"}, api.Claimed)
				c[0].crash()
				c[1].stop()
				n4.crash()

				n4.start()
				away.start()
				away.do(api.Mark{Key: "pay"}, api.Replay)
				away.awaitMembers("n1 n3 n4")
			})
		})
	}
}

// The node's own log lacks its promotion, so it knows neither itself nor the candidate as a voter.
func TestANodeThatMissedItsPromotionElectsAMemberThatItDoesNotKnow(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		away, n5 := c.newcomer("n4"), c.newcomer("n5")
		all := append(slices.Clone(c), away, n5)
		for _, n := range all {
			n.list(all)
		}
		c.stop() // to take up the longer lists
		c.start()
		away.start()
		n5.start()
		away.awaitProblem("it is not a member")
		must(t, c.add(away))
		testkit.Eventually(t, "n4 has caught up", func() bool {
			return len(away.replica().members.All()) == 4 && away.replica().report().AppliedIndex >= c.leader().status().AppliedIndex
		})
		resume := away.stallLog()
		// Asking for the members would log an entry, and so put n4 behind again.
		testkit.Eventually(t, "n4 is promoted", func() bool { return len(c.leader().replica().members.Voters()) == 4 })
		putBack := away.keepCopy() // the crash could let the stalled write through
		away.crash()
		putBack()
		resume()

		must(t, c.add(n5))
		c[0].awaitMembers("n1 n2 n3 n4 n5")
		all.without(away).remove(c[1])
		all.without(away).without(c[1]).remove(c[2])
		for _, n := range all.without(away) {
			n.crash()
		}
		away.start()
		if len(away.replica().members.Voters()) != 3 {
			t.Fatal("n4 knows of its promotion, which proves nothing")
		}
		n5.start()
		n5.do(api.Mark{Key: "needs its vote"}, api.Claimed)
	})
}

// Old copies can elect a leader among themselves, and commit a configuration that still has them,
// at any index.
func TestARetiredMemberIsNotBelievedUnlessItHasBeenAddedSince(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startFour(t)
		hello := c[3].running.Load().members.Hello()
		c.remove(c[3])
		c.stop()
		c[0].start()
		hello.Gossip = &peer.Gossip{Membership: &peer.Membership{Index: 1 << 20, Current: hello.Gossip.Membership.Current}}
		_, err := c[0].dialAs(nil, hello, peer.Stream_RAFT)
		wantError(t, err, "is not a member")

		hello.AddedAt = 1 << 19
		runs := hello.Runs
		hello.Runs = []*peer.Progress{{Process: 1}} // a copy, which lacks the run that its peers knew
		_, err = c[0].dialAs(nil, hello, peer.Stream_RAFT)
		wantError(t, err, "is not a member")

		hello.Runs = runs
		_, err = c[0].dialAs(nil, hello, peer.Stream_RAFT)
		must(t, err)
	})
}
