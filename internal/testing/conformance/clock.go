package conformance

import (
	"strconv"
	"sync/atomic"
	"time"
)

// Clock simulates a machine's wall clock, uptime and boot id, which a test can then change. It
// implements timekeeper.Host. It is safe for concurrent use, and its zero value shows the real
// time.
type Clock struct{ passed, stepped, boots atomic.Int64 }

var booted = time.Now()

// Wall returns the time on the wall clock.
func (c *Clock) Wall() time.Time {
	return time.Now().Add(time.Duration(c.passed.Load() + c.stepped.Load()))
}

// Boot returns the machine's boot id and its uptime.
func (c *Clock) Boot() (string, time.Duration) {
	return strconv.FormatInt(c.boots.Load(), 10), time.Since(booted) + time.Duration(c.passed.Load())
}

// Advance lets d pass at once, as if the machine had slept.
func (c *Clock) Advance(d time.Duration) { c.passed.Add(int64(d)) }

// Step moves the wall clock by d, and leaves the uptime as it is.
func (c *Clock) Step(d time.Duration) { c.stepped.Add(int64(d)) }

// Reboot gives the machine a new boot id.
func (c *Clock) Reboot() { c.boots.Add(1) }
