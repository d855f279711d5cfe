package nemesis

import (
	"math"
	"time"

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
func (s *injection) skew(victim int, ahead bool) {
	const year = 365 * day
	offset := time.Duration(math.Pow(year.Seconds(), s.Float64())) * time.Second
	s.fault.Skew = offset
	if !ahead {
		s.fault.Skew = -offset
	}
	defer s.nodes[victim].SkewClock(s.fault.Skew)()
	s.hold("%s by %s", s.nodes[victim].Name, duration.Format(offset))
}

// stepAll moves every node's wall clock by the same number of days, first one way and then the
// other, so that no majority of clocks is right.
//
// If restarts is true, it also kills and restarts every node under each step. The first step comes
// while the nodes run. The second comes while they are down, so that none sees it happen.
func (s *injection) stepAll(restarts bool) {
	offset := time.Duration(2+s.IntN(59)) * day
	s.fault.Skew = offset
	if s.IntN(2) == 0 {
		s.fault.Skew = -offset
	}
	step := func(by time.Duration) (undo func()) {
		return s.nodes.each(func(n *cluster.Node) func() { return n.SkewClock(by) })
	}
	kill := func() (restart func()) {
		if !restarts {
			return func() {}
		}
		return s.nodes.each((*cluster.Node).Kill)
	}
	stay := func() {
		cluster.Sleep(s.ctx, max(s.plan.lasts, shortestStep))
		s.wantProgress()
	}

	defer step(s.fault.Skew)()
	s.begin("%s by %s, each way", s.nodes, duration.Format(offset))
	cluster.Sleep(s.ctx, shortest/4) // Give the nodes time to notice.
	kill()()
	stay()

	restart := kill()
	defer step(-s.fault.Skew)()
	restart()
	stay()
}
