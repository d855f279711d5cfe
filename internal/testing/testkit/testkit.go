// Package testkit has what the tests of several packages need: waiting for a
// condition, ports that survive a restart, and the built binary as processes.
package testkit

import (
	"testing"
	"time"

	"github.com/onceward/onceward/internal/harness/launch"
)

// Patience is how long a test waits for what must happen. It is far longer
// than anything takes, so that a busy machine fails no test.
const Patience = time.Minute

// Eventually waits until done returns true.
func Eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	poll := time.Tick(5 * time.Millisecond)
	for deadline := time.Now().Add(Patience); !done(); <-poll {
		if time.Now().After(deadline) {
			tb.Fatalf("still waiting, after %s, until %s", Patience, what)
		}
	}
}

// Addresses returns n loopback addresses that stay free until the test ends.
func Addresses(tb testing.TB, n int) []string {
	tb.Helper()
	addrs, reservation, err := launch.ReservePorts(n)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = reservation.Close() })
	return addrs
}
