package mcpguard

import (
	"context"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/backoff"
)

// KeepSweeping removes the outbox entries of expired calls until ctx ends. A delivery also starts a
// sweep, but that is not enough for a guard that can confirm few of its deliveries, since nearly
// every one of its calls leaves an entry.
func (g *Guard) KeepSweeping(ctx context.Context) {
	for {
		began := time.Now()
		g.nextSweep.Store(0)
		g.sweep(ctx)
		ranOutOfTime := time.Since(began) >= api.DefaultTimeout
		if !ranOutOfTime && !backoff.Sleep(ctx, min(g.TTL, sweepInterval)) {
			return
		}
	}
}
