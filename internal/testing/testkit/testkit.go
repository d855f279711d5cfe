// Package testkit has helpers that the tests of several packages share. They wait for conditions,
// reserve ports, run the built binary as processes, damage data directories, watch the steps of a
// disk and intercept calls to a store. A helper that takes a [testing.TB] fails the test on an
// error, and cleans up when it ends.
package testkit

import (
	"testing"
	"time"

	"github.com/onceward/onceward/internal/harness/launch"
)

// Timeout is the timeout for anything that a test expects to happen. It is far longer than
// anything takes, so that a busy machine does not fail a test.
const Timeout = time.Minute

// Eventually waits until done returns true, and fails the test if that takes longer than
// [Timeout]. The argument what describes the condition in the failure message.
func Eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for began := time.Now(); !done(); {
		waited := time.Since(began)
		if waited > Timeout {
			tb.Fatalf("still waiting, after %s, until %s", Timeout, what)
		}
		// Asking may start a process, so a long wait asks less often.
		<-time.After(min(5*time.Millisecond+waited/10, 100*time.Millisecond))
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
