package raftfsm

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"go.uber.org/goleak"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/relay"
	"github.com/onceward/onceward/internal/testing/testkit"
	"github.com/onceward/onceward/raftfsm/internal/transport"
)

func TestAClaimResentPastItsLeadersDeathKeepsItsToken(t *testing.T) {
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
	answer, err := testkit.Dial(t, testkit.Timeout, urls...).Claim(t.Context(), api.Claim{Key: "k", Lease: time.Hour})
	if err != nil || answer.Outcome != api.Claimed || uint64(answer.Record.Token) != logged.Load() || answer.Record.Attempts != 1 {
		t.Errorf("got %+v, %v; want claimed with the token %d", answer, err, logged.Load())
	}
}

func TestTheClientFindsTheLeader(t *testing.T) {
	c := startCluster(t)
	client := testkit.Dial(t, testkit.Timeout, append(c.without(c.leader()), c.leader()).serve(nil)...)
	testkit.Eventually(t, "calls go to the leader", func() bool {
		return client.Admin().Ready(t.Context()) == nil && client.Admin().Identity().Role == api.RoleLeader
	})
}

// The old leader is given so long a lease that it still takes itself for the
// leader. Only the probes stand between a caller and its stale copy.
func TestAnIsolatedLeaderAnswersNothing(t *testing.T) {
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
}

func TestAWaitOutlastsItsLeader(t *testing.T) {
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
}

func TestALeaderWhoseDiskStallsIsReplaced(t *testing.T) {
	c := startCluster(t)
	leader, follower := c.leader(), c.follower()
	leader.disk.Lock()
	defer leader.disk.Unlock()
	began := time.Now()
	follower.do(api.Mark{Key: "k"}, api.Claimed) // first forwarded to the stalled leader
	if took := time.Since(began); took > testkit.Timeout/2 {
		t.Errorf("the call waited %s, for its timeout rather than for a new leader", took)
	}
}

// Each node takes longer over the entry than a leader may be silent, or a disk
// make no progress. If that cost the leader its place, the call would be resent
// to the next, and end it too.
func TestALargeEntryOnSlowDisksCostsNoElection(t *testing.T) {
	const electionTimeout, steps = time.Second, 14
	var slow atomic.Bool
	c := startCluster(t, func(o *Options) {
		o.ElectionTimeout = electionTimeout
		o.beforeLogWrite = func() {
			if slow.Load() {
				time.Sleep((transport.StallTimeouts + 1) * electionTimeout / steps)
			}
		}
	})
	leader := c.leader()
	term := leader.status().Term
	var marks []api.Op
	for i := range steps / 2 {
		marks = append(marks, api.Mark{Key: fmt.Sprint(i), Result: make([]byte, 1<<20)})
	}
	slow.Store(true)
	_, err := leader.store().Batch(t.Context(), marks...)
	slow.Store(false)
	if now := leader.status().Term; err != nil || now != term {
		t.Errorf("got %v, and the term went from %d to %d", err, term, now)
	}
}

// A relayed call is never sent twice, so it must not be given up early.
func TestAFollowerWaitsForASlowLeader(t *testing.T) {
	c := startCluster(t, func(o *Options) { o.ElectionTimeout = time.Second })
	leader, follower := c.leader(), c.follower()
	leader.disk.Lock()
	time.AfterFunc(1500*time.Millisecond, leader.disk.Unlock)
	if answer, err := follower.store().Claim(relay.WithRelayed(t.Context()), api.Claim{Key: "k"}); answer.Outcome != api.Claimed {
		t.Errorf("got %q, %v", answer.Outcome, err)
	}
}

func TestALeaderHandsOverAsItCloses(t *testing.T) {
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
}

func TestCloseLeavesNoGoroutineWithOrWithoutAQuorum(t *testing.T) {
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, before) })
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
}

// The state is never synced, so here it is all lost. The log has to hold it.
func TestAnswersSurviveAPowerLossOfEveryNode(t *testing.T) {
	for _, store := range []LogStore{Bolt, Pebble} {
		t.Run(string(store), func(t *testing.T) { losePowerEverywhere(t, store) })
	}
}

func losePowerEverywhere(t *testing.T, store LogStore) {
	c := startCluster(t, oftenSnapshots, func(o *Options) { o.Env.FS, o.LogStore = vfs.NewCrashableMem(), store })
	c[0].markEach("k", 150, api.Claimed)
	for _, n := range c {
		n.isolate(true)
	}
	for _, n := range c {
		// A snapshot after the loss would truncate Bolt's log, which is on a real disk.
		must(t, n.replica().stopRaft().Error())
		afterLoss := n.opts.Env.FS.(*vfs.MemFS).CrashClone(vfs.CrashCloneCfg{})
		n.stop()
		n.opts.Env.FS = afterLoss
	}
	for _, n := range c {
		n.isolate(false)
	}
	c.start()
	c[0].markEach("k", 150, api.Replay)
	c.wantSameState()
}

// Raft panics when it cannot write its term, and a vote makes it try.
func TestAFailedPebbleLogStopsItsNodeAndNotTheProcess(t *testing.T) {
	var broken atomic.Bool
	c := newCluster(t)
	c[1].opts.Env.FS = errorfs.Wrap(vfs.Default, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if broken.Load() && op.Kind == errorfs.OpFileSyncData && strings.Contains(op.Path, logFile) {
			return errorfs.ErrInjected
		}
		return nil
	}))
	c.start()
	broken.Store(true)
	c[0].do(api.Mark{Key: "k"}, api.Claimed)
	c[1].awaitFailure(errorfs.ErrInjected.Error())
	c[1].wantUnavailable(api.Lookup{Key: "k"})
}

func TestAFailedBoltLogStopsItsNodeAndNotTheProcess(t *testing.T) {
	c := startCluster(t, func(o *Options) { o.LogStore = Bolt })
	leader := c.leader()
	broken := c.without(leader)[0]
	leader.do(api.Mark{Key: "k"}, api.Claimed)
	must(t, broken.replica().stable.Close())
	leader.stop()
	broken.awaitFailure("the Raft log")
	broken.wantUnavailable(api.Lookup{Key: "k"})
	broken.awaitProblem("the store has stopped")

	broken.stop()
	cluster{leader, broken}.start()
	broken.do(api.Mark{Key: "k"}, api.Replay)
}
