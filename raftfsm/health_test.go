package raftfsm

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
)

// strand leaves a follower that answers, and needs a snapshot that it never finishes storing.
func (c cluster) strand() *testNode {
	return c.needSnapshot(func() error { <-c[0].t.Context().Done(); return nil })
}

func TestAVoterThatLacksASnapshotIsAProblemHoweverFewEntriesThatIs(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, oftenSnapshots)
		stranded := c.strand()
		c.leader().awaitProblem(stranded.opts.Name + " is catching up")
		for i, m := range c.leader().status().Members {
			if i == slices.Index(c, stranded) && !m.Health.Behind {
				t.Errorf("%s has %+v", m.Name, m.Health)
			}
		}
	})
}

func TestALeaderThatCannotCommitStillCloses(t *testing.T) {
	simulate(t, func(t *testing.T) {
		// A wait of several such timeouts would outlast Close's own.
		c := startCluster(t, oftenSnapshots, func(o *Options) { o.ElectionTimeout = 3 * time.Second })
		stranded := c.strand()
		leader := c.leader()
		leader.awaitProblem(stranded.opts.Name + " is catching up")
		c.without(leader).without(stranded).stop()
		leader.wantUnavailable(api.Mark{Key: "k"})
		leader.stop()
	})
}

// An operator who believed that might replace the only node that has the records.
func TestARestartedLeaderThatCannotCommitIsNotBehindItself(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, pebbleLog)
		c[2].stop()
		c[0].markEach("k", 20, api.Claimed)
		c[:2].wantSameState()
		c.stop()
		c[2].stallLog() // it votes, and appends nothing
		c[0].start()
		c[2].start()
		c[0].awaitProblem("n3 is catching up")
		if problem := c[0].status().Problem; strings.Contains(problem, "n1 is catching up") {
			t.Error(problem)
		}
	})
}
