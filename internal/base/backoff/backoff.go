// Package backoff spaces out retries and periodic work. Its waits end when their context does.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// longest is the length at which a pause stops doubling, unless the first was already longer.
const longest = 10 * time.Second

// Pause returns the pause that follows n earlier ones. It starts at first and doubles each time,
// with [Jitter].
func Pause(first time.Duration, n int) time.Duration {
	limit := first
	for ; n > 0 && limit < longest; n-- {
		limit = min(2*limit, longest)
	}
	return Jitter(limit)
}

// Jitter returns a random duration between half of d and d, so that callers who failed together
// do not retry together.
func Jitter(d time.Duration) time.Duration { return d - rand.N(d/2+1) }

// Sleep waits for d, or until ctx ends. It returns false if ctx has ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Every calls f at once, and then after each interval and on each signal from wake, until ctx ends.
func Every(ctx context.Context, interval time.Duration, wake <-chan bool, f func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		f()
		select {
		case <-ticker.C:
		case <-wake:
		case <-ctx.Done():
		}
	}
}
