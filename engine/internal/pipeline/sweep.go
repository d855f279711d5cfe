package pipeline

import (
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/proto/clock"
)

// An entry orders the deletion of a number of expired records, and its callers wait while that is
// done. Two rules choose the number, so that a backlog of any size slows them only a little:
//   - An entry sweeps a little more than its own operations can add. The sweep therefore outruns
//     any load, and its cost to a call is in proportion to that call.
//   - A background job adds a step now and then, so that the sweep also ends soon under a light
//     load or none. While there are callers it rests between steps, and most calls meet none.
const (
	// A record is swept this long after it expires, so that one sweep finds many.
	sweepDelay = time.Second

	// An entry sweeps a record for each operation, and one more for every sweepMargin of them.
	sweepMargin = 8

	// A step is this many records. While there are callers, it should cost no more than an entry does.
	busyStep, quietStep = 64, 256

	// After a step, the job rests this many times as long as the step took, unless there has been no
	// call for quietAfter.
	sweepRest  = 3
	quietAfter = 10 * time.Second
)

// sweeper is what the background job shares with the calls.
type sweeper struct {
	called  atomic.Bool  // whether there has been a call since the job last looked
	carried atomic.Int64 // how many records the calls have swept since the job last looked
	step    atomic.Int64 // how many more the next entry is to sweep
}

// noteCall stores only if it must, because every call on every processor comes through here.
func (s *sweeper) noteCall() {
	if !s.called.Load() {
		s.called.Store(true)
	}
}

func (p *Pipeline) sweepDue(now clock.Time) bool {
	return p.Machine.Position().NextExpiry <= now.Add(-sweepDelay)
}

// sweepFor returns how many records the entry that holds these calls is to sweep.
func (p *Pipeline) sweepFor(now clock.Time, calls [][]api.Op) (records int) {
	if !p.sweepDue(now) {
		return 0
	}
	for _, ops := range calls {
		for _, op := range ops {
			// A claim's record cannot expire until a later operation settles it, and that one counts.
			if _, claim := op.(api.Claim); !claim {
				records++
			}
		}
	}
	records += (records + sweepMargin - 1) / sweepMargin
	p.sweeper.carried.Add(int64(records))
	return records + int(p.sweeper.step.Swap(0))
}

// sweepInBackground takes steps while a sweep is due.
func (p *Pipeline) sweepInBackground() {
	var lastCall time.Time
	for pause := sweepDelay; backoff.Sleep(p.ctx, pause); {
		began := time.Now()
		if p.sweeper.called.Swap(false) {
			lastCall = began
		}
		size, rest := busyStep, sweepRest
		if low, _ := p.Log.NoSpace(); began.Sub(lastCall) >= quietAfter || low { // A full disk is worse than a delay.
			size, rest = quietStep, 0
		}
		pause = sweepDelay
		if p.takeStep(size) {
			pause = time.Duration(rest) * time.Since(began)
		}
	}
}

// takeStep has the next entry carry a step if a sweep is due, and reports whether that succeeded.
// What the calls have swept since the last step counts towards it, so it adds nothing to a full load.
func (p *Pipeline) takeStep(size int) bool {
	now, err := p.Log.Now()
	if err != nil || !p.sweepDue(now) {
		return false
	}
	p.sweeper.step.Store(max(int64(size)-p.sweeper.carried.Swap(0), 0))
	return p.Tick(p.ctx) == nil
}
