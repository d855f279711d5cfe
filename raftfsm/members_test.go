package raftfsm

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/testing/sim"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// nearlyFull is less free space than the reserve, and more than a test writes.
const nearlyFull = 100 << 20

// describe returns the members' names, with a question mark after those without a vote.
func describe(members []api.Member, err error) string {
	var names []string
	for _, m := range members {
		names = append(names, m.Name+map[bool]string{false: "?"}[m.Voter])
	}
	if err != nil {
		return err.Error()
	}
	return strings.Join(names, " ")
}

func (n *testNode) awaitMembers(want string) {
	n.t.Helper()
	testkit.Eventually(n.t, "the members are "+want, func() bool { return describe(n.admin().Members(n.t.Context())) == want })
}

// awaitHealthChecks lets the rounds pass in which a leader would change the members.
func (n *testNode) awaitHealthChecks() {
	for range 3 {
		last := n.replica().members.Health()
		testkit.Eventually(n.t, "there is another health check", func() bool { return n.replica().members.Health() != last })
	}
}

func TestANewMemberVotesOnlyOnceItHasCaughtUp(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, oftenSnapshots, pebbleLog)
		c[0].markEach("k", 150, api.Claimed)
		n4 := c.newcomer("n4")
		n4.start()
		n4.awaitProblem("it is not a member")

		// A snapshot gives it every record, though its log cannot be written.
		must(t, c.leader().replica().raft.Snapshot().Error())
		resume := n4.stallLog()
		for range 2 {
			if got := describe(c.follower().admin().AddMember(t.Context(), "n4", n4.address())); got != "n1 n2 n3 n4?" {
				t.Fatal(got)
			}
		}
		testkit.Eventually(t, "n4 has the snapshot's records", func() bool { return n4.replica().machine.Position().Index > 0 })
		c.leader().awaitHealthChecks()
		if m := c.leader().status().Members[3]; m.Voter || m.Health.AppliedIndex > 0 {
			t.Fatalf("with an empty log, n4 has the vote %t and %+v", m.Voter, m.Health)
		}
		c.leader().awaitProblem("n4 is catching up")
		c[0].awaitMembers("n1 n2 n3 n4?")
		resume()
		c[0].awaitMembers("n1 n2 n3 n4")
		append(c, n4).wantSameState()

		// The initial voters have only the log to find it by, also after a restart.
		c.stop()
		c[:2].start()
		c[0].do(api.Mark{Key: "needs its vote"}, api.Claimed)
	})
}

func TestAChangeThatWouldLoseTheQuorumIsRefused(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		leader, dead := c.leader(), c.follower()
		living := c.without(leader).without(dead)[0]
		resume := dead.stallLog() // it still answers
		_, err := living.admin().RemoveMember(t.Context(), living.opts.Name)
		resume()
		wantError(t, err, "there would be no quorum")
		dead.stop()
		for _, n := range []*testNode{leader, living} {
			_, err := living.admin().RemoveMember(t.Context(), n.opts.Name)
			wantError(t, err, "there would be no quorum")
		}
		leader.awaitHealthChecks()
		for _, n := range []*testNode{dead, leader} {
			left, err := living.admin().RemoveMember(t.Context(), n.opts.Name)
			if must(t, err); left[0].Health == nil {
				t.Errorf("without %s, the health of %s is unknown", n.opts.Name, left[0].Name)
			}
		}
		living.do(api.Mark{Key: "alone"}, api.Claimed)
		leader.awaitProblem("it is not a member")
		leader.wantUnavailable(api.Lookup{Key: "alone"})
		_, err = living.admin().RemoveMember(t.Context(), living.opts.Name)
		wantError(t, err, "the last voter")

		_, err = living.admin().AddMember(t.Context(), leader.opts.Name, leader.address())
		must(t, err)
		leader.do(api.Mark{Key: "alone"}, api.Replay)
	})
}

func TestAMemberMoves(t *testing.T) {
	for name, emptied := range map[string]bool{"with its directory": false, "to an empty one": true} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				c := startCluster(t)
				c[0].do(api.Mark{Key: "k"}, api.Claimed)
				moved, oldID := c.newcomer("n3"), c[2].id()
				if c[2].stop(); !emptied {
					moved.computer.Replace(func(*sim.Disk) *sim.Disk { return c[2].computer.Disk() })
				}
				moved.start()
				moved.awaitProblem("if its address has changed, move it")
				_, err := c[0].admin().MoveMember(t.Context(), "n3", moved.address())
				must(t, err)
				c[0].awaitMembers("n1 n2 n3")
				if m := c[:2].leader().status().Members[2]; m.PeerAddress != moved.address() || m.ID != moved.id() || (m.ID != oldID) != emptied {
					t.Errorf("%s is now %+v", oldID, m)
				}
				c[1].stop()
				moved.do(api.Mark{Key: "k"}, api.Replay)

				// When all move at once, only their lists can say where to.
				c[0].stop()
				moved.stop()
				again := moved.computer.Name + ":7402"
				moved.opts.Peers["n3"], c[0].opts.Peers["n3"] = again, again
				cluster{c[0], moved}.start()
			})
		})
	}
}

// The race detector is the judge of this. With one follower, nothing commits without it. The network
// has no latency, because each move of the fake clock orders all goroutines, which would hide the race.
func TestAnAddressChangesWhileItsMemberIsReplying(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := (&lab{t: t, network: sim.NewNetwork(0)}).newCluster()
		c.start()
		down := c.follower()
		down.stop()
		leader, moving := c.leader(), c.without(down).follower()
		for i := range 100 {
			var writers sync.WaitGroup
			for range 4 {
				writers.Go(func() {
					for range 5 {
						_, _ = leader.store().Do(t.Context(), api.Seal{Key: "filler"})
					}
				})
			}
			address := []string{moving.address(), alias + moving.address()}[i%2]
			_, err := leader.admin().MoveMember(t.Context(), moving.opts.Name, address)
			writers.Wait()
			must(t, err)
		}
	})
}

func TestAMemberThatRunsKeepsItsVoteUntilItsReplacementHasOne(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		old, admin := c.follower(), c.leader().admin()
		name, oldID := old.opts.Name, old.id()
		ids := func() (found []string) {
			members, _ := admin.Members(t.Context())
			for _, m := range members {
				if m.Name == name {
					found = append(found, fmt.Sprint(m.ID, m.Voter))
				}
			}
			return found
		}
		move := func(to *testNode) {
			_, err := admin.MoveMember(t.Context(), name, to.address())
			must(t, err)
		}
		unfit := c.newcomer(name)
		unfit.computer.Disk().SetFree(nearlyFull)
		unfit.start()
		move(unfit)
		c.leader().awaitProblem("so it gets no vote")
		c.leader().awaitHealthChecks()
		if got := ids(); !slices.Equal(got, []string{fmt.Sprint(oldID, true), fmt.Sprint(unfit.id(), false)}) {
			t.Errorf("%s is %q", name, got)
		}
		move(old)
		if got := ids(); !slices.Equal(got, []string{fmt.Sprint(oldID, true)}) {
			t.Errorf("moved back, %s is %q", name, got)
		}

		unfit.computer.Disk().SetFree(sim.DiskBytes)
		move(unfit)
		testkit.Eventually(t, "it has been replaced", func() bool { return slices.Equal(ids(), []string{fmt.Sprint(unfit.id(), true)}) })
	})
}

func TestAWrongChangeIsRefusedAndChangesNothing(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		other, admin, nowhere := c.startAnother(), c[0].admin(), "nowhere:7401"
		halfBlind, foreign := c[:2].newcomer("n4"), other.newcomer("n5")
		for _, n := range []*testNode{halfBlind, foreign} {
			n.start()
			n.awaitProblem("it is not a member")
		}
		type change func(context.Context, string, string) ([]api.Member, error)
		for want, try := range map[string]struct {
			change        change
			name, address string
		}{
			"is a member already":           {admin.AddMember, "n2", nowhere},
			"must be running first":         {admin.AddMember, "n4", nowhere},
			`is named "n4", not "n2"`:       {admin.MoveMember, "n2", halfBlind.address()},
			"could not reach the member n3": {admin.AddMember, "n4", halfBlind.address()},
			"n5 holds another store":        {admin.AddMember, "n5", foreign.address()},
			"n2 holds another store":        {admin.MoveMember, "n2", other[1].address()},
			"n4 is not a member":            {admin.MoveMember, "n4", halfBlind.address()},
			"must be host:port":             {admin.AddMember, "n4", "a@b:1"},
		} {
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
			_, err := try.change(ctx, try.name, try.address)
			cancel()
			wantError(t, err, want)
		}
		if got := describe(admin.Members(t.Context())); got != "n1 n2 n3" {
			t.Error(got)
		}
	})
}

func TestOneNearlyFullDiskRefusesNewKeysOnEveryReplica(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		token := c[0].do(api.Claim{Key: "held"}, api.Claimed).Record.Token
		leader, full := c.leader(), c.follower()
		full.computer.Disk().SetFree(nearlyFull)
		leader.awaitProblem("the disk of " + full.opts.Name + " is nearly full")
		_, err := full.store().Claim(t.Context(), api.Claim{Key: "new"})
		wantError(t, err, "no_space")
		c[0].do(api.Commit{Key: "held", Token: token}, api.OK)
		c.wantSameState()

		full.stop() // the others have room, and are a quorum
		leader.awaitProblem("no answer from")
		leader.do(api.Claim{Key: "new"}, api.Claimed)
	})
}

func TestTheLeaderSaysWhoseClockIsOff(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		leader := c.leader()
		leader.clock.Step(time.Hour)
		leader.awaitProblem("the clock of " + leader.opts.Name + " is off by +3")
	})
}
