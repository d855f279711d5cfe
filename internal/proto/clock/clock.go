// Package clock is the form in which the store's time is logged, stored and sent. It never reads a
// clock; engine/internal/timekeeper does that.
package clock

import (
	"fmt"
	"math"
	"time"

	"github.com/onceward/onceward/api"
)

// Time is a count of microseconds since the Unix epoch. Zero means none.
type Time int64

// Never is later than every time.
const Never Time = math.MaxInt64

// latest is the last time that may be stamped on an entry. Tokens are derived from the time, and
// this leaves room for years of them below [api.MaxToken].
const latest = Time(api.MaxToken) - 1<<48

// Of converts t to a Time. The zero time becomes zero.
func Of(t time.Time) Time {
	if t.IsZero() {
		return 0
	}
	return Time(t.UnixMicro())
}

// UTC converts t to a [time.Time]. Zero becomes the zero time.
func (t Time) UTC() time.Time {
	if t == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(t)).UTC()
}

// Add returns t+d.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Microseconds()) }

// Sub returns t-u.
func (t Time) Sub(u Time) time.Duration { return t.UTC().Sub(u.UTC()) }

// Check fails if t is too late to be the time of an entry.
func (t Time) Check() error {
	if t > latest {
		return fmt.Errorf("the clock reads %s, which cannot be right; set it", t.UTC().Format(time.RFC3339))
	}
	return nil
}

// Interval is the span between two times, and includes neither of them.
type Interval struct{ After, Before Time }

// Contains reports whether t is in the interval.
func (i Interval) Contains(t Time) bool { return i.After < t && t < i.Before }
