package oncetest

import (
	"sync/atomic"
	"time"
)

// clocks are those of the store's computer. They run ahead of the test's own by all that
// [Store.Advance] has added.
type clocks struct{ ahead atomic.Int64 }

func (c *clocks) Wall() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) }

// Boot returns an uptime that moves with the wall clock, so the engine takes an advance for a sleep
// of its computer. It would ignore a step of the wall clock alone.
func (c *clocks) Boot() (string, time.Duration) {
	return "oncetest", time.Duration(c.Wall().UnixNano())
}
