package raftfsm

import (
	"fmt"
	"slices"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func (n *testNode) awaitScrub(scrub api.Scrub, done int) (nodes api.Scrubbed) {
	n.t.Helper()
	testkit.Eventually(n.t, "the scrub has ended", func() bool {
		var err error
		nodes, err = n.store().Scrub(n.t.Context(), scrub)
		must(n.t, err)
		scrub.Index = nodes.Index
		return len(nodes.Done) == done
	})
	return nodes
}

// The nodes have both kinds of log store. One secret is in a snapshot, and the other only in the log.
func TestAScrubReachesEveryFileOfEveryNode(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c, old, recent := startCluster(t, realFiles), testkit.Secret(), testkit.Secret()
		away := c.follower()
		asked := c.without(away).follower()
		asked.do(api.Mark{Key: "old", Result: []byte(old)}, api.Claimed)
		asked.awaitScrub(api.Scrub{}, 3)
		asked.do(api.Seal{Key: "recent", Note: recent}, api.OK)
		c.wantSameState()
		for _, n := range c {
			if testkit.FilesWith(n.dir, old) == nil || testkit.FilesWith(n.dir, recent) == nil {
				t.Fatalf("the search cannot see what %s has stored", n.opts.Name)
			}
		}
		wantNone := func(c cluster) {
			t.Helper()
			for _, n := range c {
				if found := testkit.FilesWith(n.dir, old, recent); found != nil {
					t.Errorf("what was erased is in %v", found)
				}
			}
		}

		away.stop()
		asked.do(api.Redact{Key: "old"}, api.OK)
		asked.do(api.Redact{Key: "recent"}, api.OK)
		nodes := asked.awaitScrub(api.Scrub{}, 2)
		if !slices.Equal(nodes.Silent, []string{away.opts.Name}) {
			t.Errorf("got %+v", nodes)
		}
		wantNone(c.without(away))

		away.start()
		asked.awaitScrub(api.Scrub{Index: nodes.Index}, 3)
		wantNone(c)
		away.do(api.Mark{Key: "old"}, api.Replay)
		c.wantSameState()
	})
}

func TestAReaderOfEventsGoesOnAtAnotherNodeAfterAFailover(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c, after := startCluster(t, oftenSnapshots), ""
		for i := range 3 {
			leader, key := c.leader(), fmt.Sprint("k", i)
			c.follower().do(api.Seal{Key: key, Actor: "alice"}, api.OK)
			leader.crash()
			page, err := c.without(leader).follower().store().Events(t.Context(), api.Events{After: after})
			if err != nil || len(page.Events) != 1 || page.Events[0].Key != key || page.Events[0].Actor != "alice" {
				t.Fatalf("after %q: got %+v, %v", after, page, err)
			}
			after = page.Events[0].Cursor
			leader.start()
			must(t, leader.admin().Ready(t.Context()))
		}
	})
}
