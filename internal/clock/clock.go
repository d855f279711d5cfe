// Package clock is the store's time: how it is written down, and how stamps
// for new entries are drawn so that it neither runs backwards nor stands still.
package clock

import (
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/onceward/onceward/api"
)

// Time is a count of microseconds since the Unix epoch. Zero means none.
type Time int64

// Never is later than every time.
const Never Time = math.MaxInt64

// latest is the last time that may be stamped. Tokens are drawn from the
// clock, and this leaves years of them below the largest.
const latest = Time(api.MaxToken) - 1<<48

// Of converts t. The zero time becomes zero.
func Of(t time.Time) Time {
	if t.IsZero() {
		return 0
	}
	return Time(t.UnixMicro())
}

// UTC converts t. Zero becomes the zero time.
func (t Time) UTC() time.Time {
	if t == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(t)).UTC()
}

// Add returns t+d.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Microseconds()) }

// Stamper tells the time for new entries: the latest time that it was given,
// plus the monotonic time since. A wall clock that is set back therefore stops
// no lease and no expiry. The zero value is ready to be advanced.
type Stamper struct {
	mu     sync.Mutex
	base   Time
	baseAt time.Time // only its monotonic reading is used
}

// Advance moves the stamper forward to t, if it is behind.
func (s *Stamper) Advance(t Time) error {
	if t > latest {
		return fmt.Errorf("the clock reads %s, which cannot be right; set it", t.UTC().Format(time.RFC3339))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if at := time.Now(); s.baseAt.IsZero() || t > s.base.Add(at.Sub(s.baseAt)) {
		s.base, s.baseAt = t, at
	}
	return nil
}

// Now returns the current stamp. It never decreases.
func (s *Stamper) Now() Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.base.Add(time.Since(s.baseAt))
}
