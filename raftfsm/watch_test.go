package raftfsm

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/relay"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/testing/sim"
)

// dropPackets silences the node, and tells nobody, until mend is called or the test ends.
func (n *testNode) dropPackets() (mend func()) {
	mend = n.lab.network.Harm(sim.Harm{Links: sim.LinksOf(n.computer.Name), Hold: true})
	n.t.Cleanup(mend)
	return mend
}

// doRelayed makes a call as the server does for a remote caller.
func (n *testNode) doRelayed(op api.Op) error {
	_, err := n.store().Do(relay.WithRelayed(n.t.Context(), nil), op)
	return err
}

func TestCallsThatWaitedForASilentLeaderAreServedWithTheNewOnes(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		old := c.leader()
		survivors := c.without(old)
		for _, n := range survivors { // so that each has one connection to the leader
			n.do(api.Mark{Key: n.opts.Name}, api.Claimed)
		}
		old.dropPackets()

		var waiting sync.WaitGroup
		for _, n := range survivors {
			// The first call is sent. The second waits for a connection, and the rest are queued.
			for i, op := range []api.Op{api.Mark{Key: "sent"}, api.Mark{Key: "dialling"}, api.Mark{Key: "queued"}, api.Lookup{Key: "k"}} {
				waiting.Go(func() {
					err := n.doRelayed(op)
					if sent := i == 0; sent != (err != nil) || sent && fault.From(err).Applied != api.AppliedUnknown {
						t.Errorf("%+v on %s: got %v", op, n.opts.Name, err)
					}
				})
				time.Sleep(time.Millisecond)
			}
		}
		survivors.leader().do(api.Mark{Key: "new"}, api.Claimed)
		served := time.Now()
		waiting.Wait()
		if late := time.Since(served); late > 200*time.Millisecond { // a resend pauses for up to 128 ms
			t.Errorf("the calls that were waiting ended %s after a new one", late)
		}
	})
}

func TestANodeThatIsCutOffSendsRemoteCallersAway(t *testing.T) {
	for role, choose := range map[string]func(cluster) *testNode{"leader": cluster.leader, "follower": cluster.follower} {
		t.Run(role, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				n := choose(startCluster(t))
				mend := n.dropPackets()
				wantRefusal := func(within time.Duration, op api.Op) {
					t.Helper()
					began := time.Now()
					err := n.doRelayed(op)
					if took := time.Since(began); err == nil || fault.From(err).Applied != api.AppliedNo || took > within {
						t.Errorf("%T: got %v after %s, want a refusal within %s", op, err, took, within)
					}
				}
				wantRefusal(cutOffAfter+2*DefaultElectionTimeout, api.Lookup{Key: "k"})
				wantRefusal(0, api.Mark{Key: "k"})
				wantRefusal(0, api.Lookup{Key: "k", Wait: api.MaxWait})

				// A caller in the node's own process has no other node to ask, so it waits.
				time.AfterFunc(10*time.Second, mend)
				n.do(api.Mark{Key: "k"}, api.Claimed)
				must(t, n.doRelayed(api.Mark{Key: "again"}))
			})
		})
	}
}

// Each follower hears of the successor at a different time, and the slow one after the old leader.
func TestARollingRestartFailsNoCallOnTheOtherNodes(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		for round := range 3 {
			leader := c.leader()
			followers := c.without(leader)
			undo := leader.lab.network.Harm(sim.Harm{Links: sim.LinksOf(followers[0].computer.Name), Delay: 40 * time.Millisecond})
			var calling sync.WaitGroup
			var done atomic.Bool
			for caller := range 8 {
				calling.Go(func() {
					for i := 0; !done.Load(); i++ {
						if err := followers[caller%2].doRelayed(api.Mark{Key: fmt.Sprint(round, caller, i)}); err != nil {
							t.Errorf("round %d: %v", round, err)
						}
						time.Sleep(10 * time.Millisecond)
					}
				})
			}
			followers[0].markEach(fmt.Sprint("before", round), 3, api.Claimed)
			leader.stop()
			done.Store(true)
			calling.Wait()
			undo()
			cluster{leader}.start()
		}
	})
}
