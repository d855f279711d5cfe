package nemesis

import (
	"math"
	"time"

	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/jepsen-lite/internal/cluster"
)

const (
	day = 24 * time.Hour

	// shortestStep is longer than the checks let the store's time fall behind, so that a
	// time which stands still during a step is found.
	shortestStep = 2500 * time.Millisecond
)

// skew draws from a second to a year, evenly by order of magnitude.
func (s *scene) skew(victim int, ahead bool) {
	const year = 365 * day
	offset := time.Duration(math.Pow(year.Seconds(), s.Float64())) * time.Second
	s.fault.Skew = offset
	if !ahead {
		s.fault.Skew = -offset
	}
	defer s.cast[victim].SkewClock(s.fault.Skew)()
	s.hold("%s by %s", s.cast[victim].Name, duration.Format(offset))
}

// stepAll sets every node's wall clock wrong by the same number of days, first one way
// and then the other, so that no majority of clocks is right.
//
// With restarts, every process is killed and started again under each error. The first
// step comes while they run, and the second while they are down, so that none sees it.
func (s *scene) stepAll(restarts bool) {
	offset := time.Duration(2+s.IntN(59)) * day
	s.fault.Skew = offset
	if s.IntN(2) == 0 {
		s.fault.Skew = -offset
	}
	step := func(by time.Duration) (undo func()) {
		return s.cast.each(func(n *cluster.Node) func() { return n.SkewClock(by) })
	}
	kill := func() (restart func()) {
		if !restarts {
			return func() {}
		}
		return s.cast.each((*cluster.Node).Kill)
	}
	stay := func() {
		cluster.Sleep(s.ctx, max(s.plan.lasts, shortestStep))
		s.wantProgress()
	}

	defer step(s.fault.Skew)()
	s.begin("%s by %s, each way", s.cast, duration.Format(offset))
	cluster.Sleep(s.ctx, shortest/4) // for the nodes to see it
	kill()()
	stay()

	restart := kill()
	defer step(-s.fault.Skew)()
	restart()
	stay()
}
