// Package clock is how the store's time is written down. Package timekeeper says what
// time it is.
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

// Sub returns t-u.
func (t Time) Sub(u Time) time.Duration { return t.UTC().Sub(u.UTC()) }

// Check fails if t is too late to be the time of an entry.
func (t Time) Check() error {
	if t > latest {
		return fmt.Errorf("the clock reads %s, which cannot be right; set it", t.UTC().Format(time.RFC3339))
	}
	return nil
}

// Interval is the time between two others, and includes neither.
type Interval struct{ After, Before Time }

// Contains reports whether t is in the interval.
func (i Interval) Contains(t Time) bool { return i.After < t && t < i.Before }
