package raftfsm

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestBusyNodesGiveOneHashForAnIndexAhead(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		leader, urls := c.leader(), c.serve(nil)
		writing, stop := context.WithCancel(t.Context())
		var writer, asking sync.WaitGroup
		writer.Go(func() {
			for i := 0; writing.Err() == nil; i++ {
				_, _ = leader.store().Mark(writing, api.Mark{Key: fmt.Sprint(i)})
			}
		})
		defer writer.Wait()
		defer stop()

		hashes := make([]api.StateHash, len(c))
		var index uint64
		testkit.Eventually(t, "no node has passed the index when it is asked", func() bool {
			index = leader.status().AppliedIndex + 100
			for i, url := range urls {
				admin := c.dial(url).Admin()
				asking.Go(func() { hashes[i], _ = admin.StateHash(t.Context(), index) })
			}
			asking.Wait()
			return hashes[0].Index == index && hashes[1].Index == index && hashes[2].Index == index
		})
		for i, hash := range hashes {
			if hash.Name != c[i].opts.Name || hash.Hash != hashes[0].Hash || hash.Records == 0 {
				t.Errorf("got %+v beside %+v", hash, hashes[0])
			}
		}
	})
}
