package raftfsm

import (
	"testing"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// These show that the shortcuts are taken, and that each stops where it must.

func TestALeaderSendsAnEntryDuringItsSyncAndCommitsItOnlyAfter(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c, leader := startSteadyCluster(t)
		r, marked := leader.replica().raft, make(chan error, 1)
		index := r.LastIndex() + 1
		resume := leader.stallLog()
		c[2].isolate(true) // so that a quorum needs the leader's copy
		go func() { _, err := leader.store().Mark(t.Context(), api.Mark{Key: "k"}); marked <- err }()
		testkit.Eventually(t, "the follower has the entry", func() bool { return c[1].replica().raft.LastIndex() >= index })
		leader.wantUnavailable(api.Claim{Key: "k"})
		if len(marked) > 0 || r.CommitIndex() >= index {
			t.Error("an entry is committed that one node of three has synced")
		}
		resume()
		must(t, <-marked)
		leader.do(api.Mark{Key: "after"}, api.Claimed) // the claim that was given up on is in flight until then
	})
}

func TestALoneVoterSyncsBeforeItCommits(t *testing.T) {
	simulate(t, func(t *testing.T) {
		n := newLoneNode(t, Bolt)
		cluster{n}.start()
		if n.replica().stable.MayReturnEarly([]*raft.Log{{Type: raft.LogCommand}}) {
			t.Error("an append may return early, and no follower's reply would wait for it")
		}
	})
}

func TestARetryIsAnsweredWithoutTheLogButNotWithoutAQuorum(t *testing.T) {
	simulate(t, func(t *testing.T) {
		_, leader := startSteadyCluster(t)
		r := leader.replica()
		leader.do(api.Mark{Key: "k", Result: []byte("1")}, api.Claimed)
		retry := api.Claim{Namespace: "default", Key: "k", Attempt: "retry"}
		testkit.Eventually(t, "the machine knows the key", func() bool { return r.machine.MayReplay([]api.Op{retry}) })

		before := r.raft.LastIndex()
		answer, err := leader.startWithoutTicks(retry)()
		if err != nil || answer.Outcome != api.Replay || string(answer.Record.Result) != "1" || r.raft.LastIndex() != before {
			t.Errorf("got %+v, %v, and the log went from %d to %d", answer, err, before, r.raft.LastIndex())
		}
		leader.isolate(true)
		_, err = leader.startWithoutTicks(retry)()
		wantError(t, err, "no quorum")
	})
}

func TestALookupOutlastsTheFollowerThatItProbesFirst(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c, leader := startSteadyCluster(t)
		log := leader.replica().leaderLog
		testkit.Eventually(t, "a quorum is chosen", func() bool { return log.Confirm() == nil && log.quickest.Load() != nil })
		chosen := *log.quickest.Load()
		chosen.chosen = chosen.chosen.Add(testkit.Timeout) // so that it is still the one to ask
		log.quickest.Store(&chosen)
		for _, n := range c[1:] {
			if n.replica().self == chosen.voters[1] {
				n.isolate(true)
			}
		}
		must(t, log.Confirm())
		if next := log.quickest.Load(); next.voters[1] == chosen.voters[1] {
			t.Errorf("it still asks %v first", next.voters)
		}
	})
}
