//go:build jepsen

package raftfsm

import (
	"bytes"
	"os"
	"runtime/debug"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/onceward/onceward/internal/faulthook"
)

// installHooks makes the node obey the files of package faulthook.
func installHooks(o *Options, dir string) {
	o.keepToPeers = true

	wall := o.wall
	o.wall = func() time.Time {
		text, _ := os.ReadFile(dir + faulthook.Clock)
		offset, _ := time.ParseDuration(string(text)) // zero without the file
		return wall().Add(offset)
	}

	stall := func() {
		for _, err := os.Stat(dir + faulthook.Stall); err == nil; _, err = os.Stat(dir + faulthook.Stall) {
			time.Sleep(10 * time.Millisecond)
		}
	}
	o.beforeLogWrite = stall

	var untilCrash atomic.Int64 // it passes zero only once it has been set
	o.fs = errorfs.Wrap(o.fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() != errorfs.OpIsWrite {
			return nil
		}
		stall()
		// A node's own snapshots begin with the same call, from elsewhere.
		if op.Kind == errorfs.OpMkdirAll && bytes.Contains(debug.Stack(), []byte("installSnapshot")) {
			if text, err := os.ReadFile(dir + faulthook.Crash); err == nil && os.Remove(dir+faulthook.Crash) == nil {
				count, _ := strconv.ParseInt(string(text), 10, 64)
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
