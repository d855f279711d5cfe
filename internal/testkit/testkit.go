// Package testkit has what the tests of several packages need: waiting for a
// condition, ports that survive a restart, and the built binary as processes.
package testkit

import (
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
	"time"
)

// Patience is how long a test waits for what must happen. It is far longer
// than anything takes, so that a busy machine fails no test.
const Patience = time.Minute

// Eventually waits until done returns true.
func Eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	poll := time.NewTicker(5 * time.Millisecond)
	defer poll.Stop()
	for deadline := time.Now().Add(Patience); !done(); <-poll.C {
		if time.Now().After(deadline) {
			tb.Fatalf("still waiting, after %s, until %s", Patience, what)
		}
	}
}

// Addresses returns n free loopback addresses that stay free until the test
// ends, however often a server leaves and takes them.
//
// They lie below the range from which the system picks ports for itself. The
// test holds the port before them, which keeps other tests out of the block.
func Addresses(tb testing.TB, n int) []string {
	tb.Helper()
	const first, blocks, blockSize = 20000, 300, 32
	address := func(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
	for range blocks {
		base := first + blockSize*rand.N(blocks)
		guard, err := net.Listen("tcp", address(base))
		if err != nil {
			continue
		}
		tb.Cleanup(func() { _ = guard.Close() })
		var free []string
		for port := base + 1; port < base+blockSize && len(free) < n; port++ {
			if l, err := net.Listen("tcp", address(port)); err == nil && l.Close() == nil {
				free = append(free, address(port))
			}
		}
		if len(free) == n {
			return free
		}
	}
	tb.Fatalf("found no block of %d free ports", n)
	return nil
}
