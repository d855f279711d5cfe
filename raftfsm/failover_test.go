package raftfsm

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/relay"
	"github.com/onceward/onceward/internal/testing/sim"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestAClaimResentPastItsLeadersDeathKeepsItsToken(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		leader := c.leader()
		var logged atomic.Uint64
		urls := append(cluster{leader}, c.without(leader)...).serve(func(n *testNode) {
			if n == leader && logged.Load() == 0 {
				logged.Store(uint64(leader.do(api.Lookup{Key: "k"}, api.OK).Record.Token))
				leader.crash()
				panic(http.ErrAbortHandler)
			}
		})
		answer, err := c.dial(urls...).Claim(t.Context(), api.Claim{Key: "k", Lease: time.Hour})
		if err != nil || answer.Outcome != api.Claimed || uint64(answer.Record.Token) != logged.Load() || answer.Record.Attempts != 1 {
			t.Errorf("got %+v, %v; want claimed with the token %d", answer, err, logged.Load())
		}
	})
}

func TestTheClientFindsTheLeader(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		client := c.dial(append(c.without(c.leader()), c.leader()).serve(nil)...)
		testkit.Eventually(t, "calls go to the leader", func() bool {
			return client.Admin().Ready(t.Context()) == nil && client.Admin().Identity().Role == api.RoleLeader
		})
	})
}

// The old leader is given so long a lease that it still takes itself for the
// leader. Only the probes stand between a caller and its stale copy.
func TestAnIsolatedLeaderAnswersNothing(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := newCluster(t)
		old := c[0]
		old.opts.ElectionTimeout = maxElectionTimeout
		c.start()
		testkit.Eventually(t, "the old leader leads", func() bool {
			to := old.replica().self.Voter()
			_ = c.leader().replica().raft.LeadershipTransferToServer(to.ID, to.Address).Error()
			return c.leader() == old
		})
		old.do(api.Mark{Key: "before"}, api.Claimed)
		old.isolate(true)
		replica := old.replica()
		wantError(t, replica.leaderLog.Confirm(), "no quorum")

		c[1].do(api.Mark{Key: "k"}, api.Claimed)
		if role := old.status().Role; role != api.RoleLeader {
			t.Fatalf("the old leader knows that it is a %s, which proves nothing", role)
		}
		wantError(t, replica.leaderLog.Confirm(), "no quorum")
		old.wantUnavailable(api.Lookup{Key: "k"})
		old.wantUnavailable(api.Mark{Key: "k"})

		old.isolate(false)
		old.do(api.Mark{Key: "k"}, api.Replay)
		c.wantSameState()
	})
}

func TestAWaitOutlastsItsLeader(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		leader, follower := c.leader(), c.follower()
		token := leader.do(api.Claim{Key: "k", Lease: time.Hour}, api.Claimed).Record.Token
		waited := make(chan api.State)
		go func() {
			answer, _ := follower.store().Lookup(t.Context(), api.Lookup{Key: "k", Wait: api.MaxWait})
			waited <- answer.Record.State
		}()
		follower.markEach("meanwhile", 10, api.Claimed)
		leader.crash()
		follower.do(api.Commit{Key: "k", Token: token}, api.OK)
		if state := <-waited; state != api.StateCommitted {
			t.Errorf("the wait ended with the record %q", state)
		}
	})
}

func TestALeaderWhoseDiskStallsIsReplaced(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		leader, follower := c.leader(), c.follower()
		leader.stallLog()
		began := time.Now()
		follower.do(api.Mark{Key: "k"}, api.Claimed) // first forwarded to the stalled leader
		if took := time.Since(began); took > testkit.Timeout/2 {
			t.Errorf("the call waited %s, for its timeout rather than for a new leader", took)
		}
	})
}

// Each node takes longer over the entry than a leader may be silent, or a disk
// make no progress. If that cost the leader its place, the call would be resent
// to the next, and end it too.
func TestALargeEntryOnSlowDisksCostsNoElection(t *testing.T) {
	simulate(t, func(t *testing.T) {
		const electionTimeout, steps = time.Second, 14
		c := startCluster(t, func(o *Options) { o.ElectionTimeout = electionTimeout })
		leader := c.leader()
		term := leader.status().Term
		var marks []api.Op
		for i := range steps / 2 {
			marks = append(marks, api.Mark{Key: fmt.Sprint(i), Result: make([]byte, 1<<20)})
		}
		for _, n := range c {
			n.computer.AddFault(func(_ context.Context, op errorfs.Op) error {
				if op.Kind == errorfs.OpFileSync && strings.Contains(op.Path, logFile+".large/") {
					time.Sleep((stallTimeouts + 1) * electionTimeout / steps)
				}
				return nil
			})
		}
		began := time.Now()
		_, err := leader.store().Batch(t.Context(), marks...)
		if took := time.Since(began); took < stallTimeouts*electionTimeout {
			t.Errorf("the entry took only %s, which proves nothing", took)
		}
		if now := leader.status().Term; err != nil || now != term {
			t.Errorf("got %v, and the term went from %d to %d", err, term, now)
		}
	})
}

// A relayed call is never sent twice, so it must not be given up early.
func TestAFollowerWaitsForASlowLeader(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, func(o *Options) { o.ElectionTimeout = time.Second })
		leader, follower := c.leader(), c.follower()
		time.AfterFunc(1500*time.Millisecond, leader.stallLog())
		if answer, err := follower.store().Claim(relay.WithRelayed(t.Context(), nil), api.Claim{Key: "k"}); answer.Outcome != api.Claimed {
			t.Errorf("got %q, %v", answer.Outcome, err)
		}
	})
}

func TestALeaderHandsOverAsItCloses(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, func(o *Options) { o.ElectionTimeout = time.Second }) // it bounds the handover too
		leader := c.leader()
		for _, n := range c.without(leader) { // so that neither stands by itself
			r := n.replica().raft
			cfg := r.ReloadableConfig()
			cfg.HeartbeatTimeout, cfg.ElectionTimeout = time.Hour, time.Hour
			must(t, r.ReloadConfig(cfg))
		}
		leader.stop()
		c.leader().do(api.Mark{Key: "k"}, api.Claimed)
	})
}

// The simulation fails any test that leaves a goroutine.
func TestCloseLeavesNoGoroutineWithOrWithoutAQuorum(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, oftenSnapshots)
		ended := make(chan error)
		for _, n := range c {
			store := n.store()
			go func() {
				var err error
				for err == nil {
					_, err = store.Batch(t.Context(), api.Claim{Key: "k"}, api.Lookup{Key: "k"})
				}
				ended <- err
			}()
		}
		c[0].markEach("k", 100, api.Claimed)
		leader := c.leader()
		c.without(leader).stop()
		leader.stop()
		for range c {
			wantError(t, <-ended, "the store is closed")
		}
	})
}

// The state is never synced, so much or all of it is lost. The log has to hold it.
func TestAnswersSurviveAPowerLossOfEveryNode(t *testing.T) {
	for _, store := range []LogStore{Bolt, Pebble} {
		for _, kept := range []sim.Kept{sim.Nothing, 50} {
			t.Run(fmt.Sprint(store, " keeps ", kept), func(t *testing.T) {
				simulate(t, func(t *testing.T) {
					c := startCluster(t, oftenSnapshots, func(o *Options) { o.LogStore = store })
					c[0].markEach("k", 150, api.Claimed)
					for _, n := range c {
						n.computer.LosePower(kept)
					}
					c.stop()
					c.start()
					c[0].markEach("k", 150, api.Replay)
					c.wantSameState()
				})
			})
		}
	}
}

// Raft panics when it cannot write its term, and a vote makes it try.
func TestAFailedPebbleLogStopsItsNodeAndNotTheProcess(t *testing.T) {
	simulateFailure(t, func(t *testing.T) {
		c := startCluster(t)
		c[1].failDisk(func(op errorfs.Op) bool {
			return op.Kind == errorfs.OpFileSync && strings.Contains(op.Path, logFile+".pebble")
		})
		c[0].do(api.Mark{Key: "k"}, api.Claimed)
		c[1].awaitFailure(errorfs.ErrInjected.Error())
		c[1].wantUnavailable(api.Lookup{Key: "k"})
	})
}

func TestAFailedBoltLogStopsItsNodeAndNotTheProcess(t *testing.T) {
	simulateFailure(t, func(t *testing.T) {
		c := startCluster(t, func(o *Options) { o.LogStore = Bolt })
		leader := c.leader()
		broken := c.without(leader)[0]
		leader.do(api.Mark{Key: "k"}, api.Claimed)
		mend := broken.failDisk(broken.isLogWrite)
		leader.stop()
		broken.awaitFailure("the Raft log")
		broken.wantUnavailable(api.Lookup{Key: "k"})
		broken.awaitProblem("the store has stopped")

		broken.stop()
		mend()
		cluster{leader, broken}.start()
		broken.do(api.Mark{Key: "k"}, api.Replay)
	})
}
