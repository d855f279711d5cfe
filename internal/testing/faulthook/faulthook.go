// Package faulthook lets jepsen-lite give a real process a wrong clock, a stalled disk or a crash,
// and route its connections through relays. Only a node that was built with [BuildTag] uses it.
//
// The orders are files beside the node's directory, which the node reads at each use. A fault
// therefore takes effect at a known instant, even if the process is paused or has not started yet,
// which a signal or a request could not achieve.
package faulthook

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/onceward/onceward/internal/env"
)

// BuildTag is the build tag that makes `onceward serve` run a node in [Env].
const BuildTag = "jepsen"

// Each of these suffixes, appended to the path of a node's data directory, names a file.
const (
	// Clock holds a duration, which the node adds to its wall clock.
	Clock = ".clock"
	// Stall blocks the node's writes for as long as it exists.
	Stall = ".stall"
	// Crash holds a [Stage] and a number of operations, for a [Countdown]. The node removes the file
	// when the stage begins, and kills itself when the count ends.
	Crash = ".crash"
	// Routes has a line for each peer, with its address and then that of the relay to dial instead.
	Routes = ".routes"
)

// OpenFiles is how many files such a node may open. It is the default limit of many systems.
const OpenFiles = 1024

// CrashMessage is what a node prints just before it kills itself. It lets jepsen-lite tell that
// crash from a real one.
const CrashMessage = "crashing in a snapshot install, as told"

// Env returns the real computer, with the faults that are ordered for the node in dir.
func Env(dir string) *env.Env {
	e := env.System()
	e.Clocks = steppedClocks{e.Clocks, dir + Clock}

	dial := e.Dial
	e.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		for route := range strings.Lines(read(dir + Routes)) {
			if relay, ok := strings.CutPrefix(route, address+" "); ok {
				return dial(ctx, network, strings.TrimSpace(relay))
			}
		}
		return nil, fmt.Errorf("there is no relay for %s", address)
	}

	crash := Countdown{Begin: func(stage Stage) (operations int) {
		var wanted Stage
		if _, err := fmt.Sscan(read(dir+Crash), &wanted, &operations); err != nil || wanted != stage || os.Remove(dir+Crash) != nil {
			return 0
		}
		return operations
	}}
	e.FS = errorfs.Wrap(e.FS, errorfs.InjectorFunc(func(op errorfs.Op) error {
		for op.Kind.ReadOrWrite() == errorfs.OpIsWrite && exists(dir+Stall) {
			time.Sleep(10 * time.Millisecond)
		}
		if crash.EndsAt(op) {
			fmt.Fprintln(os.Stderr, CrashMessage, "before", op.Path)
			self, _ := os.FindProcess(os.Getpid())
			_ = self.Kill()
			select {}
		}
		return nil
	}))
	return e
}

// read returns the text of a file, or "" if there is none.
func read(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// steppedClocks has a wall clock that is wrong by the duration in a file.
type steppedClocks struct {
	env.Clocks
	path string
}

func (c steppedClocks) Wall() time.Time {
	offset, _ := time.ParseDuration(read(c.path)) // zero without the file
	return c.Clocks.Wall().Add(offset)
}
