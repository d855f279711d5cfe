package lsm

import (
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// scheduler allows no compaction until the database is open.
//
// Pebble v2.1.7 starts to compact in the middle of Open (open.go:532). If Open then fails, as on a full
// disk, it closes its caches without waiting for that (open.go:233), and the compaction panics on a
// goroutine of its own.
type scheduler struct {
	pebble.CompactionScheduler
	started atomic.Bool
}

func newScheduler() *scheduler {
	// This is the default scheduler without its goroutine, which a failed Open would leave behind. That
	// serves only to run more compactions at once, and we run one at a time.
	return &scheduler{CompactionScheduler: pebble.NewConcurrencyLimitSchedulerWithNoPeriodicGrantingForTest()}
}

func (s *scheduler) TrySchedule() (bool, pebble.CompactionGrantHandle) {
	if !s.started.Load() {
		return false, nil
	}
	return s.CompactionScheduler.TrySchedule()
}

// start allows compactions. Pebble does not ask again for one that was refused, but waits until
// another has ended (compaction_scheduler.go:339), so start takes a turn and ends it at once.
func (s *scheduler) start() {
	s.started.Store(true)
	if granted, turn := s.TrySchedule(); granted {
		turn.Done()
	}
}
