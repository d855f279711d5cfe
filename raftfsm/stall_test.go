package raftfsm

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func isTableRead(op errorfs.Op) bool {
	return op.Kind == errorfs.OpFileReadAt && strings.Contains(op.Path, "/state/") && strings.HasSuffix(op.Path, ".sst")
}

func TestALeaderThatStallsOutsideItsLogIsReplacedAndSaysWhy(t *testing.T) {
	for name, stall := range map[string]struct {
		matches func(errorfs.Op) bool
		op      api.Op
		step    time.Duration // of the wall clock, which makes the node save its time
	}{
		"applying an entry": {isTableRead, api.Renew{Key: "old0", Token: 1}, 0},
		"a lookup":          {isTableRead, api.Lookup{Key: "old0"}, 0},
		"saving the time":   {func(op errorfs.Op) bool { return strings.Contains(op.Path, "clock.json") }, api.Lookup{Key: "none"}, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				c := startCluster(t)
				c[0].markEach("old", 1, api.Claimed)
				c.wantSameState()
				c.stop() // which moves the record from memory to a table
				c.start()
				leader := c.leader()
				resume := leader.computer.Stall(stall.matches)
				defer resume()

				began := time.Now()
				leader.clock.Step(stall.step)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				go func() { _, _ = leader.store().Do(ctx, stall.op) }()
				successor := c.without(leader).leader()
				successor.do(api.Mark{Key: "new"}, api.Claimed)
				if took := time.Since(began); took > 10*DefaultElectionTimeout {
					t.Errorf("it was replaced after %s", took)
				}
				leader.awaitProblem("its disk has stalled for")

				// With the best log that is left, it would win any election that it stood in.
				lagging := c.without(leader).without(successor)[0]
				lagging.isolate(true)
				successor.do(api.Mark{Key: "newer"}, api.Claimed)
				term := successor.status().Term
				successor.crash()
				lagging.isolate(false)
				time.Sleep(10 * DefaultElectionTimeout)
				if status := leader.status(); status.Term != term {
					t.Errorf("the stalled node stood for election: %+v", status)
				}

				resume()
				lagging.do(api.Mark{Key: "newer"}, api.Replay)
				testkit.Eventually(t, "it forgets the stall", func() bool { return !strings.Contains(leader.status().Problem, "stalled") })
			})
		})
	}
}

func TestALeaderWhoseReadsAreOnlySlowKeepsItsPlace(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		var lookups []api.Op
		for i := range 40 { // Each result fills a block of its own.
			key := fmt.Sprint("old", i)
			c[0].do(api.Mark{Key: key, Result: bytes.Repeat([]byte(key), 20<<10)}, api.Claimed)
			lookups = append(lookups, api.Lookup{Key: key})
		}
		c.wantSameState()
		c.stop()
		c.start()
		leader := c.leader()
		term, began := leader.status().Term, time.Now()
		undo := leader.computer.AddFault(func(ctx context.Context, op errorfs.Op) error {
			if isTableRead(op) {
				backoff.Sleep(ctx, 2*DefaultElectionTimeout)
			}
			return nil
		})
		_, err := leader.store().Batch(t.Context(), lookups...)
		undo()
		must(t, err)
		if took, now := time.Since(began), leader.status(); took < 8*DefaultElectionTimeout || now.Term != term || now.Role != api.RoleLeader {
			t.Errorf("the lookups took %s, and it went from leading term %d to %+v", took, term, now)
		}
		time.Sleep(2 * DefaultElectionTimeout) // for any read that is still under way
	})
}
