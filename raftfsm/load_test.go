package raftfsm

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/remote"
)

// awaitAll starts a lookup on n that waits for each key, and returns a function that waits until
// all have seen their keys committed.
func (n *testNode) awaitAll(keys []string) (committed func()) {
	var waiting sync.WaitGroup
	for _, key := range keys {
		waiting.Go(func() {
			answer, err := n.store().Lookup(n.t.Context(), api.Lookup{Key: key, Wait: api.MaxWait})
			if err != nil || answer.Record.State != api.StateCommitted {
				n.t.Errorf("%s: got %q, %v", key, answer.Record.State, err)
			}
		})
	}
	return waiting.Wait
}

func TestWaitersOnAFollowerHoldNoConnectionsAndWakeWithTheCommit(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		leader := c.leader()
		var keys []string
		var commits []api.Op
		for i := range 50 {
			key := fmt.Sprint("k", i)
			keys = append(keys, key, key)
			commits = append(commits, api.Commit{Key: key, Token: leader.do(api.Claim{Key: key}, api.Claimed).Record.Token})
		}
		committed := c.follower().awaitAll(keys)
		time.Sleep(2200 * time.Millisecond) // The waiters have just read again, as they do every second.
		if conns := leader.replica().forwarder.callers.Load(); int(conns) > remote.PlainConns(0) {
			t.Errorf("%d waiters hold %d connections to the leader", len(keys), conns)
		}

		began := time.Now()
		_, err := leader.store().Batch(t.Context(), commits...)
		must(t, err)
		if committed(); time.Since(began) > 200*time.Millisecond {
			t.Errorf("they were answered after %s", time.Since(began))
		}
	})
}

func TestAWaitOnAFollowerOutlastsItsLeader(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		leader, follower := c.leader(), c.follower()
		token := leader.do(api.Claim{Key: "k"}, api.Claimed).Record.Token
		committed := follower.awaitAll([]string{"k"})
		time.Sleep(time.Second)
		leader.crash()
		c.without(leader).leader().do(api.Commit{Key: "k", Token: token}, api.OK)
		committed()
	})
}

func TestAFollowersBatchesShareAFewConnections(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		leader, follower := c.leader(), c.follower()
		var calling sync.WaitGroup
		for i := range 10 * maxUnshared {
			calling.Go(func() {
				if _, err := follower.store().Batch(t.Context(), api.Mark{Key: fmt.Sprint("a", i)}, api.Mark{Key: fmt.Sprint("b", i)}); err != nil {
					t.Error(err)
				}
			})
		}
		calling.Wait()
		// Only batches of one size were sent, and a few more connections may have been dialled ahead.
		if conns := leader.replica().forwarder.callers.Load(); conns > 2*maxUnshared {
			t.Errorf("the follower has %d connections to the leader", conns)
		}
	})
}
