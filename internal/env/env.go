// Package env holds, in one value, all that a store takes from the computer that it runs on. Tests
// and the simulation replace that value, and so run the same code as a real node does.
//
// Timers and the monotonic clock are not part of it, because testing/synctest replaces those.
package env

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Env is a process's computer. Start from [System], and replace the parts that a test needs to.
type Env struct {
	// FS holds every file. Bolt can use only the real one, so any other brings a stand-in for
	// Bolt; see logstore.
	FS vfs.FS
	// Lock takes the lock file at path for this process, or fails at once with [ErrInUse].
	Lock func(path string) (io.Closer, error)
	// Dial connects to another node.
	Dial   func(ctx context.Context, network, address string) (net.Conn, error)
	Clocks Clocks
	// Random draws the ids of nodes, clusters and runs. It is safe for concurrent use.
	Random func() uint64

	// MaxVersion, if set, is the newest version of the rules that the program knows, so that a node
	// can play an older release.
	MaxVersion uint32
}

// System returns the real computer.
func System() *Env {
	return &Env{FS: files, Lock: lockFile, Dial: new(net.Dialer).DialContext, Clocks: systemClocks{}, Random: rand.Uint64}
}

// NewID returns a random id for a node or a cluster.
func (e *Env) NewID() string { return fmt.Sprintf("%016x", e.Random()) }
