package nemesis

import (
	"math"
	"time"

	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/jepsen-lite/internal/cluster"
)

const (
	day = 24 * time.Hour

	// shortestStep is longer than the checks allow the store's time to lag, so that they catch a
	// store whose time stands still while the clocks are wrong.
	shortestStep = 2500 * time.Millisecond
)

// skew moves one node's wall clock by between a second and a year. Each order of magnitude is
// equally likely.
func (in *injection) skew(victim int, ahead bool) {
	const year = 365 * day
	offset := time.Duration(math.Pow(year.Seconds(), in.Float64())) * time.Second
	in.fault.Skew = offset
	if !ahead {
		in.fault.Skew = -offset
	}
	defer in.nodes[victim].SkewClock(in.fault.Skew)()
	in.hold("%s by %s", in.nodes[victim].Name, duration.Format(offset))
}

// stepAll moves every node's wall clock by the same number of days, first one way and then the
// other, so that no majority of clocks is right.
//
// If restarts is true, it also kills and restarts every node under each step. The first step comes
// while the nodes run. The second comes while they are down, so that none sees it happen.
func (in *injection) stepAll(restarts bool) {
	offset := time.Duration(2+in.IntN(59)) * day
	in.fault.Skew = offset
	if in.IntN(2) == 0 {
		in.fault.Skew = -offset
	}
	step := func(by time.Duration) (undo func()) {
		return in.nodes.each(func(n *cluster.Node) func() { return n.SkewClock(by) })
	}
	kill := func() (restart func()) {
		if !restarts {
			return func() {}
		}
		return in.nodes.each((*cluster.Node).Kill)
	}
	stay := func() {
		backoff.Sleep(in.ctx, max(in.plan.lasts, shortestStep))
		in.wantProgress()
	}

	stepBack := step(in.fault.Skew)
	in.begin("%s by %s, each way", in.nodes, duration.Format(offset))
	backoff.Sleep(in.ctx, shortest/4) // Give the nodes time to notice.
	kill()()                          // Kill the nodes, and restart them at once.
	stay()

	restart := kill()
	stepBack()
	defer step(-in.fault.Skew)()
	restart()
	stay()
}
