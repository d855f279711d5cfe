package client

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/remote"
)

const (
	// searchInterval is both the least time between two searches for the leader and the timeout of
	// one search.
	searchInterval = 500 * time.Millisecond

	// A call that runs out of time is not held against a node that has answered another call within
	// minSilence. Otherwise one caller with a short deadline would move all the others from a
	// healthy leader to the next node, which may be cut off.
	minSilence = 250 * time.Millisecond
)

// send makes one attempt on the current endpoint. If that node is unavailable, the next endpoint
// becomes current. When many calls fail together, only the first moves it on.
func send[T any](ctx context.Context, c *client, to func(*remote.Endpoint) (T, error)) (T, error) {
	i, token := c.current.Load(), c.credentials.token()
	reply, err := to(c.endpoints[i])
	if unauthorized(err) && c.credentials.token() != token {
		return reply, resendable(err) // The token was replaced meanwhile, and the node is sound.
	}
	if err != nil && c.blames(ctx, err) {
		next := (i + 1) % int64(len(c.endpoints))
		if c.current.CompareAndSwap(i, next) {
			c.heard.Store(new(time.Now()))
		}
	}
	return reply, err
}

// blames reports whether a send's failure is a reason to leave its node.
func (c *client) blames(ctx context.Context, err error) bool {
	if ended := ctx.Err(); ended != nil {
		heard := c.heard.Load()
		return errors.Is(ended, context.DeadlineExceeded) && (heard == nil || time.Since(*heard) >= minSilence)
	}
	return fault.From(err).Code == api.Unavailable
}

func (c *client) replied(endpoint int, id api.Identity) {
	if int64(endpoint) != c.current.Load() {
		return
	}
	c.identity.Store(&id)
	c.heard.Store(new(time.Now()))
	if id.Role == api.RoleFollower || id.Role == api.RoleCandidate {
		select {
		case c.notLeader <- struct{}{}:
		default:
		}
	}
}

// followLeader moves calls to the leader whenever they go to a follower. A
// follower forwards them, so this only saves a hop, and no call waits for it.
func (c *client) followLeader(life context.Context) {
	for {
		select {
		case <-c.notLeader:
		case <-life.Done():
			return
		}
		ctx, cancel := context.WithTimeout(life, searchInterval)
		var asking sync.WaitGroup
		for i, e := range c.endpoints {
			asking.Go(func() {
				if status, err := e.Status(ctx); err == nil && status.Role == api.RoleLeader {
					c.current.Store(int64(i))
					c.heard.Store(new(time.Now()))
				}
			})
		}
		<-ctx.Done()
		cancel()
		asking.Wait()
	}
}
