package conformance

import (
	"sync/atomic"
	"time"
)

// Clock is a wall clock that a test can move: real time plus an offset. It is
// safe for concurrent use, and the zero value tells real time.
type Clock struct{ offset atomic.Int64 }

// Now returns the time on the clock.
func (c *Clock) Now() time.Time { return time.Now().Add(time.Duration(c.offset.Load())) }

// Advance moves the clock forward by d.
func (c *Clock) Advance(d time.Duration) { c.offset.Add(int64(d)) }
