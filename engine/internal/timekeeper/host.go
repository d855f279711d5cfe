package timekeeper

import (
	"sync"
	"time"
)

// Host provides the clocks of a computer. Tests replace it.
type Host interface {
	Wall() time.Time

	// Boot returns an id that is new with each boot, and the time since that boot, sleep
	// included. No step of the wall clock changes either. The id is empty if the system
	// has none, and each process then counts as a boot.
	Boot() (id string, uptime time.Duration)
}

// System is the [Host] that the process runs on.
type System struct{}

// Wall implements [Host].
func (System) Wall() time.Time { return time.Now() }

// Boot implements [Host].
func (System) Boot() (string, time.Duration) { return bootID(), uptime() }

var bootID = sync.OnceValue(readBootID)
