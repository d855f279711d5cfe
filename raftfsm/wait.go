package raftfsm

import (
	"context"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/driver"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/internal/proto/wire"
)

// executeOnce makes one attempt at a call.
//
// A lookup waits on the node that it came to, which learns of changes from the entries that it
// applies. The leader is asked only lookups that do not wait. Those share requests, so waiters on a
// follower cost the leader no connections.
func (n *node) executeOnce(ctx context.Context, ops []api.Op) ([]api.Result, error) {
	lookup, waits := wire.Waiting(ops)
	if !waits {
		return n.executeOnLeader(ctx, ops)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(n.life, cancel)()
	return n.waiters.Wait(ctx, lookup, driver.WaitSource{Read: n.readForWaiters, Now: func() clock.Time { return n.clock.Read().Now }})
}

// readForWaiters has a timeout of its own, because the read outlasts any one waiter.
func (n *node) readForWaiters(ctx context.Context, ops []api.Op) ([]api.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, n.opts.Timeout)
	defer cancel()
	return n.executeOnLeader(ctx, ops)
}

func (n *node) executeOnLeader(ctx context.Context, ops []api.Op) ([]api.Result, error) {
	return toLeader(n, func(leader executor) ([]api.Result, error) { return leader.Execute(ctx, ops) })
}
