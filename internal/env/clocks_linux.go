package env

import (
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// readBootID includes the offsets of the process's time namespace, because a process
// with other offsets reads another uptime; see time_namespaces(7).
func readBootID() string {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return ""
	}
	offsets, _ := os.ReadFile("/proc/self/timens_offsets") // missing from a kernel without time namespaces
	return strings.Join(strings.Fields(string(id)+string(offsets)), " ")
}

func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // every kernel that Go supports has this clock
	return time.Duration(now.Nano())
}
