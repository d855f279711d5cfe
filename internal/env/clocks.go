package env

import (
	"sync"
	"time"
)

// Clocks are the clocks of a computer.
type Clocks interface {
	Wall() time.Time
	// Boot returns an id that is new with each boot, and the time since that boot, sleep
	// included. No step of the wall clock changes either. The id is empty if the system
	// has none, and each process then counts as a boot.
	Boot() (id string, uptime time.Duration)
}

type systemClocks struct{}

func (systemClocks) Wall() time.Time               { return time.Now() }
func (systemClocks) Boot() (string, time.Duration) { return bootID(), uptime() }

var bootID = sync.OnceValue(readBootID)
