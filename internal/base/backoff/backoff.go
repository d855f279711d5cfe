// Package backoff spaces retries, and other repeated work, out.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Longest is where a pause stops doubling, unless the first was longer.
const Longest = 10 * time.Second

// Pause returns the pause after n earlier ones. It is drawn from the upper half
// of a range that starts at first and doubles.
func Pause(first time.Duration, n int) time.Duration {
	limit := first
	for ; n > 0 && limit < Longest; n-- {
		limit = min(2*limit, Longest)
	}
	return limit - rand.N(limit/2+1)
}

// Sleep waits for d, and reports whether ctx outlasted it.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
