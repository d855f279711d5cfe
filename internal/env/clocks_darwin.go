package env

import (
	"time"

	"golang.org/x/sys/unix"
)

func readBootID() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid") // empty on failure
	return id
}

// uptime reads CLOCK_MONOTONIC, which on macOS goes on while the machine sleeps.
func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // every macOS that Go supports has this clock
	return time.Duration(now.Nano())
}
