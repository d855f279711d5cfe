package sim

import (
	"strconv"
	"sync/atomic"
	"time"
)

// Clock is an [env.Clocks] that a test can change. It is safe for concurrent use, and its zero
// value shows the right time.
type Clock struct{ slept, stepped, boots atomic.Int64 }

// Wall returns the time on the wall clock.
func (c *Clock) Wall() time.Time {
	return time.Now().Add(time.Duration(c.slept.Load() + c.stepped.Load()))
}

// Boot returns the computer's boot id and its uptime. Only differences of uptime matter, so it
// counts from the Unix epoch.
func (c *Clock) Boot() (string, time.Duration) {
	return strconv.FormatInt(c.boots.Load(), 10), time.Duration(time.Now().UnixNano() + c.slept.Load())
}

// Advance lets d pass at once, as if the computer had slept.
func (c *Clock) Advance(d time.Duration) { c.slept.Add(int64(d)) }

// Step moves the wall clock by d, and leaves the uptime as it is.
func (c *Clock) Step(d time.Duration) { c.stepped.Add(int64(d)) }

// Reboot gives the computer a new boot id.
func (c *Clock) Reboot() { c.boots.Add(1) }
