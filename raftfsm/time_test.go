package raftfsm

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/internal/testing/testkit"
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

func TestAgreedGuess(t *testing.T) {
	const s = 1e6
	for _, c := range []struct {
		walls, guesses []clock.Time
		want           clock.Time // 0 for no agreement
	}{
		{[]clock.Time{900 * s, 100 * s}, []clock.Time{101 * s, 100 * s}, 100 * s},
		{[]clock.Time{100 * s, 100 * s, 100 * s}, []clock.Time{100 * s, 10 * s, 50 * s}, 50 * s},
		{[]clock.Time{900 * s, 100 * s}, []clock.Time{900 * s, 100 * s}, 0},
	} {
		if got, ok := agreedGuess(c.walls, c.guesses, 2); got != c.want || ok != (c.want != 0) {
			t.Errorf("%+v: got %d, %t", c, got, ok)
		}
	}
}

// awaitTime waits until every node has been told the time.
func (c cluster) awaitTime() {
	testkit.Eventually(c[0].t, "every node knows the time", func() bool {
		return !slices.ContainsFunc(c, func(n *testNode) bool { return !n.running.Load().clock.Read().Measured })
	})
}

func (c cluster) stepClocks(d time.Duration) {
	for _, n := range c {
		n.clock.Step(d)
	}
}

// reboot restarts the machine of a node.
func (n *testNode) reboot() {
	n.stop()
	n.clock.Reboot()
	n.start()
}

func TestAStepOfEveryClockShortensNoTTL(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		c[0].do(api.Mark{Key: "k", TTL: time.Hour}, api.Claimed)
		c.awaitTime()
		wantKept := func() {
			t.Helper()
			c[0].do(api.Mark{Key: "k"}, api.Replay)
			c.awaitTime()
		}

		c.stepClocks(year)
		wantKept()
		for _, n := range c {
			if gap := n.status().ClockGapSeconds; math.Abs(gap-year.Seconds()) > 60 {
				t.Errorf("%s gives its gap as %.0fs", n.opts.Name, gap)
			}
		}
		c.stop()
		c.start()
		wantKept()

		// The time is handed on, while no machine stays up throughout.
		for _, n := range c {
			n.clock.Step(year)
			n.reboot()
			wantKept()
		}

		// What a clock was seen to be ahead is not taken for time that has passed.
		c.stop()
		for _, n := range c {
			n.clock.Reboot()
		}
		c.start()
		wantKept()

		c.stepClocks(-3 * year)
		c.target(nil).Advance(2 * time.Hour)
		c[0].do(api.Mark{Key: "k"}, api.Claimed)
	})
}

func TestOneMachineThatStaysUpOutweighsTheWallClocksOfTheRest(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		c[0].do(api.Mark{Key: "k", TTL: time.Hour}, api.Claimed)
		c.awaitTime()
		c.stop()
		c.stepClocks(year)
		c[0].clock.Reboot()
		c[1].clock.Reboot()
		c[2].opts.ElectionTimeout = maxElectionTimeout // so that one of the others leads
		c[2].start()
		c[:2].start()
		c[0].do(api.Mark{Key: "k"}, api.Replay)
	})
}

func TestTimePassesWhileEveryMachineIsDown(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		c[0].do(api.Mark{Key: "hour", TTL: time.Hour}, api.Claimed)
		c[0].do(api.Mark{Key: "day"}, api.Claimed)
		c.awaitTime()
		c[0].clock.Step(year) // one wrong clock changes nothing
		c[0].status()
		c.stop()
		for _, n := range c {
			n.clock.Reboot()
		}
		c.stepClocks(2 * time.Hour)
		c.start()
		c[0].do(api.Mark{Key: "hour"}, api.Claimed)
		c[0].do(api.Mark{Key: "day"}, api.Replay)
	})
}

// Otherwise the time would jump ahead when that follower was elected.
func TestAFollowerWhoseTimeRunsAheadIsSetBack(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		c.awaitTime()
		follower := c.follower()
		follower.clock.Advance(time.Hour)
		testkit.Eventually(t, "it has the leader's time", func() bool { return follower.status().ClockGapSeconds > 3000 })
	})
}

func TestANewLeaderStampsNothingUntilClocksAgree(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := newCluster(t)
		c[0].clock.Step(year)
		c[1].clock.Step(-year)
		for _, n := range c {
			n.start()
		}
		leader := c.leader()
		leader.awaitProblem("no 2 of their clocks are within 5s")
		leader.wantUnavailable(api.Mark{Key: "k"})

		c[1].clock.Step(year)
		if now := leader.do(api.Mark{Key: "k"}, api.Claimed).Now; now.After(time.Now()) || time.Since(now) > time.Hour {
			t.Errorf("the store's time is %s", now)
		}
	})
}
