package raftfsm

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
)

func TestWhetherAMemberKeepsUp(t *testing.T) {
	type report struct {
		seconds        float64
		leader, member uint64
		keepsUp        bool
	}
	for name, reports := range map[string][]report{
		"idle":          {{0, 7, 7, true}, {60, 7, 7, true}},
		"just behind":   {{0, 100, 98, false}, {0.25, 200, 198, true}, {0.5, 300, 298, true}},
		"a hiccup":      {{0, 7, 7, true}, {1, 8, 7, true}, {4, 9, 7, true}, {5, 10, 9, true}},
		"stalled":       {{0, 7, 7, true}, {1, 8, 7, true}, {6.5, 8, 7, false}, {60, 8, 8, true}},
		"by a snapshot": {{0, 50, 0, false}, {59, 890, 0, false}, {60, 900, 50, false}, {62, 940, 600, false}, {63, 950, 900, false}, {63.5, 960, 950, true}},
		"seldom asked":  {{0, 100, 98, false}, {2, 900, 898, true}, {9, 4000, 3998, true}},
	} {
		var p pace
		for _, r := range reports {
			now := time.Unix(0, 0).Add(time.Duration(r.seconds * float64(time.Second)))
			if p = p.after(now, r.leader, r.member); p.keepsUp != r.keepsUp {
				t.Errorf("%s: wrong at %+v", name, r)
			}
		}
	}
}

// strand leaves a follower that answers, and needs a snapshot that it never finishes storing.
func (c cluster) strand() *testNode {
	return c.needSnapshot(func() error { <-c[0].t.Context().Done(); return nil })
}

func TestAVoterThatLacksASnapshotIsAProblemHoweverFewEntriesThatIs(t *testing.T) {
	c := startCluster(t, oftenSnapshots)
	stranded := c.strand()
	c.leader().awaitProblem(stranded.opts.Name + " is catching up")
	for i, m := range c.leader().status().Members {
		if i == slices.Index(c, stranded) && !m.Health.Behind {
			t.Errorf("%s has %+v", m.Name, m.Health)
		}
	}
}

func TestALeaderThatCannotCommitStillCloses(t *testing.T) {
	// A wait of several such timeouts would outlast Close's own.
	c := startCluster(t, oftenSnapshots, func(o *Options) { o.ElectionTimeout = 3 * time.Second })
	stranded := c.strand()
	leader := c.leader()
	leader.awaitProblem(stranded.opts.Name + " is catching up")
	c.without(leader).without(stranded).stop()
	leader.wantUnavailable(api.Mark{Key: "k"})
	leader.stop()
}

// An operator who believed that might replace the only node that has the records.
func TestARestartedLeaderThatCannotCommitIsNotBehindItself(t *testing.T) {
	c := startCluster(t)
	c[2].stop()
	c[0].markEach("k", 20, api.Claimed)
	c[:2].wantSameState()
	c.stop()
	c[2].disk.Lock() // it votes, and appends nothing
	defer c[2].disk.Unlock()
	c[0].start()
	c[2].start()
	c[0].awaitProblem("n3 is catching up")
	if problem := c[0].status().Problem; strings.Contains(problem, "n1 is catching up") {
		t.Error(problem)
	}
}
