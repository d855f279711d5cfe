package raftfsm

import (
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/clock"
	"github.com/onceward/onceward/internal/testkit"
)

const year = 365 * 24 * time.Hour

func TestAgreedTime(t *testing.T) {
	for _, c := range []struct {
		seconds      []int
		quorum, want int // 0 for no agreement
	}{
		{[]int{100}, 1, 100},
		{[]int{100}, 2, 0},
		{[]int{105, 100}, 2, 100},
		{[]int{106, 100}, 2, 0},
		{[]int{900, 100, 101}, 2, 100},
		{[]int{1, 101, 100}, 2, 100},
		{[]int{104, 100, 102}, 2, 102},
		{[]int{900, 901, 100, 101, 102}, 3, 100},
		{[]int{100, 104, 108}, 3, 0},
	} {
		var readings []clock.Time
		for _, s := range c.seconds {
			readings = append(readings, clock.Time(s)*1e6)
		}
		if got, ok := agreedTime(readings, c.quorum); got != clock.Time(c.want)*1e6 || ok != (c.want != 0) {
			t.Errorf("%d of %v: got %d, %t; want %d", c.quorum, c.seconds, got, ok, c.want)
		}
	}
}

// awaitClockRounds waits until the leader has asked for the time anew.
func (c cluster) awaitClockRounds() {
	rounds := map[*termClock]bool{} // one was over, and one may have begun already
	testkit.Eventually(c[0].t, "a round has passed", func() bool {
		rounds[c.leader().replica().leaderLog.clock.Load()] = true
		return len(rounds) > 2
	})
}

func TestTheLeadersWrongClockNeitherExpiresNorStopsExpiry(t *testing.T) {
	c := startCluster(t)
	leader := c.leader()
	leader.do(api.Mark{Key: "k", TTL: time.Hour}, api.Claimed)
	leader.clock.Advance(year)
	c.awaitClockRounds()
	leader.do(api.Mark{Key: "k"}, api.Replay)

	leader.clock.Advance(-2 * year)
	c.without(leader).target(nil).Advance(2 * time.Hour)
	c.awaitClockRounds()
	leader.do(api.Mark{Key: "k"}, api.Claimed)
}

func TestANewLeaderStampsNothingUntilClocksAgree(t *testing.T) {
	c := newCluster(t)
	c[0].clock.Advance(year)
	c[1].clock.Advance(-year)
	for _, n := range c {
		n.start()
	}
	leader := c.leader()
	leader.awaitProblem("no 2 of their clocks are within 5s")
	leader.wantUnavailable(api.Mark{Key: "k"})

	c[1].clock.Advance(year)
	if now := leader.do(api.Mark{Key: "k"}, api.Claimed).Now; now.After(time.Now()) || time.Since(now) > time.Hour {
		t.Errorf("the store's time is %s", now)
	}
}
