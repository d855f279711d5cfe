//go:build jepsen

package raftfsm

import (
	"bytes"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/onceward/onceward/engine/driver"
	"github.com/onceward/onceward/internal/testing/faulthook"
)

// installHooks makes the node inject the faults that jepsen-lite asks for, through the files that
// package faulthook describes.
func installHooks(o *Options, dir string) {
	o.keepToPeers = true

	o.host = steppedHost{o.host, dir + faulthook.Clock}

	stall := func() {
		for _, err := os.Stat(dir + faulthook.Stall); err == nil; _, err = os.Stat(dir + faulthook.Stall) {
			time.Sleep(10 * time.Millisecond)
		}
	}
	o.beforeLogWrite = stall

	var untilCrash atomic.Int64 // writes left; it starts at zero, so it counts down to zero only once set
	o.fs = errorfs.Wrap(o.fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() != errorfs.OpIsWrite {
			return nil
		}
		stall()
		if stage, ok := stageBegunBy(op); ok {
			var wanted faulthook.Stage
			var count int64
			text, _ := os.ReadFile(dir + faulthook.Crash)
			if _, err := fmt.Sscan(string(text), &wanted, &count); err == nil && wanted == stage && os.Remove(dir+faulthook.Crash) == nil {
				untilCrash.Store(count)
			}
		}
		if untilCrash.Add(-1) == 0 {
			o.Logger.Warn(faulthook.CrashMessage, "before", op.Path)
			self, _ := os.FindProcess(os.Getpid())
			_ = self.Kill()
			select {}
		}
		return nil
	}))
}

// steppedHost has a wall clock that is wrong by the duration in a file.
type steppedHost struct {
	driver.Host
	path string
}

func (h steppedHost) Wall() time.Time {
	text, _ := os.ReadFile(h.path)
	offset, _ := time.ParseDuration(string(text)) // zero without the file
	return h.Host.Wall().Add(offset)
}

// stageBegunBy reports which stage of a snapshot install, if any, begins with op. It has to look at
// the stack, because the node makes the same calls for its own snapshots and its first database.
func stageBegunBy(op errorfs.Op) (faulthook.Stage, bool) {
	within := func(function string) bool { return bytes.Contains(debug.Stack(), []byte(function)) }
	switch {
	case op.Kind == errorfs.OpMkdirAll && within("installSnapshot"):
		return faulthook.Receive, true
	case op.Kind == errorfs.OpMkdirAll && within("state.clone"):
		return faulthook.Clone, true
	case op.Kind == errorfs.OpCreate && strings.Contains(op.Path, "marker.current.") && within("(*Machine).Restore"):
		return faulthook.Switch, true
	}
	return 0, false
}
