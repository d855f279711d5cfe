package raftfsm

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/driver"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/internal/testing/testkit"
	"github.com/onceward/onceward/raftfsm/internal/peer"
	"github.com/onceward/onceward/raftfsm/internal/transport"
)

// startSteadyCluster starts a cluster whose followers never stand for election. Its first node leads,
// and once it is cut off, goes on believing that for maxElectionTimeout or until it hears of a later term.
func startSteadyCluster(t *testing.T) (c cluster, leader *testNode) {
	c = newCluster(t)
	leader = c[0]
	leader.opts.ElectionTimeout = maxElectionTimeout
	c.start()
	t.Cleanup(func() { leader.isolate(true) }) // or it could wait as long to hand over
	leader.do(api.Mark{Key: "before"}, api.Claimed)
	c.wantSameState()
	testkit.Eventually(t, "the first node leads", func() bool {
		c[1:].standAfter(DefaultElectionTimeout)
		if other := c.leader(); other != leader {
			to := leader.replica().self.Voter()
			_ = other.replica().raft.LeadershipTransferToServer(to.ID, to.Address).Error()
			return false
		}
		c[1:].standAfter(time.Hour)
		r := leader.replica()
		return r.raft.Barrier(0).Error() == nil && c[1].follows(r) && c[2].follows(r)
	})
	leader.do(api.Mark{Key: "led"}, api.Claimed)
	c.wantSameState()
	return c, leader
}

// standAfter sets how long the nodes bear with a silent leader.
func (c cluster) standAfter(timeout time.Duration) {
	for _, n := range c {
		r := n.replica().raft
		cfg := r.ReloadableConfig()
		cfg.HeartbeatTimeout, cfg.ElectionTimeout = timeout, timeout
		must(n.t, r.ReloadConfig(cfg))
	}
}

func (n *testNode) follows(leader *replica) bool {
	return n.replica().members.Leader() == leader.self && n.replica().raft.CurrentTerm() == leader.raft.CurrentTerm()
}

// heartbeat sends one in the node's name, past any cut, and waits that long for a reply.
func (n *testNode) heartbeat(to *testNode, term uint64, wait time.Duration) error {
	network := to.newCaller(nil, n.running.Load().members.Hello())
	tcp := raft.NewNetworkTransport(transport.NewStreams(network, n.replica().self), 1, wait, io.Discard)
	defer tcp.Close()
	sender, target := n.replica().self.Voter(), to.replica().self.Voter()
	header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(sender.ID), Addr: []byte(sender.Address)}
	return tcp.AppendEntries(target.ID, target.Address, &raft.AppendEntriesRequest{RPCHeader: header, Term: term}, new(raft.AppendEntriesResponse))
}

// If the heartbeat were handled beside the main loop, the loop would sleep on
// as a leader's, and stamp the next entry with the term that it found.
func TestADeposedLeaderWritesNoEntryUnderItsSuccessorsTerm(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c, old := startSteadyCluster(t)
		r := old.replica()
		old.isolate(true)
		c[1:].standAfter(DefaultElectionTimeout)
		successor := c[1:].leader()
		term := successor.status().Term
		must(t, successor.heartbeat(old, term, testkit.Timeout))

		if err := r.raft.Barrier(0).Error(); !errors.Is(err, raft.ErrNotLeader) {
			t.Errorf("a new entry got %v, want it refused", err)
		}
		var last raft.Log
		must(t, r.log.GetLog(r.raft.LastIndex(), &last))
		if last.Term >= term {
			t.Errorf("it wrote entry %d under the term %d, which is %s's", last.Index, last.Term, successor.opts.Name)
		}
	})
}

func TestAHeartbeatOfALaterTermWaitsForABusyLeadersMainLoop(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, pebbleLog)
		old := c.leader()
		r := old.replica()
		resume := old.stallLog()
		go r.raft.Barrier(0) // unlike a command, it is synced on the main loop
		testkit.Eventually(t, "the main loop is writing", func() bool { return r.stable.Stalled() > 0 })
		old.isolate(true)
		term := r.raft.CurrentTerm()
		later := term + 1

		// That is long enough for the transport to answer one of the same term.
		err := c.without(old)[0].heartbeat(old, later, DefaultElectionTimeout/2)
		wantError(t, err, "i/o timeout")
		if now := r.raft.CurrentTerm(); now != term {
			t.Errorf("the term went from %d to %d behind the main loop's back", term, now)
		}
		resume()
		testkit.Eventually(t, "the main loop has taken the heartbeat", func() bool { return r.raft.CurrentTerm() >= later })
	})
}

// stoppedClock keeps the logged clock from falling behind. A lookup would
// otherwise log an entry first, and never come to rely on Confirm.
type stoppedClock struct{ *leaderLog }

func (l stoppedClock) Now() (clock.Time, error) { return l.machine.Position().Clock, nil }

// startWithoutTicks has the node answer a prepared operation as a leader does.
func (n *testNode) startWithoutTicks(op api.Op) (wait func() (api.Answer, error)) {
	r := n.replica()
	reads := driver.NewPipeline(driver.PipelineConfig{Log: stoppedClock{r.leaderLog}, Machine: r.machine, Fatal: r.node.fatal, Writers: 1, Readers: 1})
	ended := make(chan error, 1)
	var answer api.Answer
	go func() {
		defer reads.Close()
		ctx, cancel := context.WithTimeout(n.t.Context(), testkit.Timeout)
		defer cancel()
		results, err := reads.Execute(ctx, []api.Op{op})
		if err == nil {
			answer = results[0].Answer
		}
		ended <- err
	}()
	return func() (api.Answer, error) { err := <-ended; return answer, err }
}

func (n *testNode) startLookup(key string) (wait func() error) {
	answered := n.startWithoutTicks(api.Lookup{Namespace: "default", Key: key})
	return func() error { _, err := answered(); return err }
}

func TestRepliesDelayedPastAnElectionLetNoStaleLookupThrough(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c, old := startSteadyCluster(t)
		r := old.replica()
		var deliver [2]func()
		for i, n := range c[1:] {
			l := old.linkTo(n.address())
			deliver[i] = l.holdReplies()
			defer deliver[i]()
			testkit.Eventually(t, "the reply to an append is held", func() bool { return l.holdsReplyWith("Success") })
		}
		old.isolate(true)
		c[1:].standAfter(DefaultElectionTimeout)
		c[1].do(api.Mark{Key: "k"}, api.Claimed)

		verified := r.raft.VerifyLeader()
		lookup := old.startLookup("k")
		synctest.Wait() // both are now counting replies
		deliver[0]()
		wantVerified(t, verified)
		deliver[1]()
		wantError(t, lookup(), "no quorum")

		old.isolate(false)
		if state := old.do(api.Lookup{Key: "k"}, api.OK).Record.State; state != api.StateCommitted {
			t.Errorf("back among the others, it finds the record %s", state)
		}
	})
}

func TestAMemberWithoutAVoteCannotConfirmALookup(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c, leader := startSteadyCluster(t)
		r, learner := leader.replica(), c[2].replica()
		learner.node.network.ServeProbes(func(*peer.Probe, time.Time) *peer.Report {
			report := learner.report()
			report.AppliedIndex = 0 // or the leader would give it its vote back
			return report
		})
		c[2].isolate(true) // ends the connections that get the true report
		c[2].isolate(false)
		must(t, r.raft.DemoteVoter(raft.ServerID(learner.self.ID), 0, 0).Error())
		testkit.Eventually(t, "the member answers probes", func() bool {
			return (<-r.prober.Ask(peer.ForUpkeep, []peer.Member{learner.self})).Err == nil
		})
		testkit.Eventually(t, "the voters confirm a lookup", func() bool { return leader.startLookup("k")() == nil })

		c[1].isolate(true)
		wantVerified(t, r.raft.VerifyLeader())
		wantError(t, leader.startLookup("k")(), "no quorum: 1 of 2 voters")
	})
}

// wantVerified checks that a test has staged what fools Raft's own check.
func wantVerified(t *testing.T, verified raft.Future) {
	t.Helper()
	ended := make(chan error, 1)
	go func() { ended <- verified.Error() }()
	testkit.Eventually(t, "VerifyLeader returns", func() bool { return len(ended) > 0 })
	if err := <-ended; err != nil {
		t.Fatalf("VerifyLeader was not fooled, so this proves nothing: %v", err)
	}
}
