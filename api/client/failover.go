package client

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/fault"
	"github.com/onceward/onceward/internal/remote"
)

// searchInterval is the least time between searches for the leader, and the
// most that one takes.
const searchInterval = 500 * time.Millisecond

// send makes one send to the current endpoint, and moves on to the next if
// that one is unavailable. Of many calls that fail together, one moves it.
func send[T any](ctx context.Context, c *client, to func(*remote.Endpoint) (T, error)) (T, error) {
	i := c.current.Load()
	reply, err := to(c.endpoints[i])
	if err != nil && fault.From(err).Code == api.Unavailable && !errors.Is(ctx.Err(), context.Canceled) {
		c.current.CompareAndSwap(i, (i+1)%int64(len(c.endpoints)))
	}
	return reply, err
}

func (c *client) replied(endpoint int, id api.Identity) {
	if int64(endpoint) != c.current.Load() {
		return
	}
	c.identity.Store(&id)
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
				}
			})
		}
		<-ctx.Done()
		cancel()
		asking.Wait()
	}
}
