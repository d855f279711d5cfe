package raftfsm

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/testing/testkit"
	"github.com/onceward/onceward/raftfsm/internal/members"
	"github.com/onceward/onceward/raftfsm/internal/peer"
	"github.com/onceward/onceward/raftfsm/internal/transport"
)

const oldCopy = "is an old copy"

// awaitSavedProgress waits until the node's disk says that a member has applied index.
func (n *testNode) awaitSavedProgress(id string, index uint64) {
	testkit.Eventually(n.t, n.opts.Name+" has saved how far "+id+" is", func() bool {
		var file struct {
			Value struct {
				Seen map[string]struct{ Index uint64 }
			}
		}
		data, _ := disk.ReadFile(n.files(), filepath.Join(n.dir, members.StateFile))
		return json.Unmarshal(data, &file) == nil && file.Value.Seen[id].Index >= index
	})
}

// The copy and the follower that lags are a majority, and neither has the keys.
func TestAnOldCopyAndALaggingFollowerElectNobody(t *testing.T) {
	for name, killed := range map[string]bool{"the follower was stopped": false, "the follower was killed": true} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				c := startCluster(t)
				leader := c.leader()
				copied, lagging := c.without(leader)[0], c.without(leader)[1]
				c.wantSameState()
				putBack := copied.keepCopy() // while it runs, so in the same term and process

				resume := lagging.stallLog()
				leader.markEach("k", 3*transport.EntriesPerAppend, api.Claimed)
				if leader.awaitHealthChecks(); killed {
					lagging.awaitSavedProgress(copied.id(), leader.status().AppliedIndex)
					lagging.crash()
				}
				leader.awaitHealthChecks()
				leader.isolate(true)
				resume()
				c.stop()

				putBack()
				copied.start() // nobody is there to tell it
				lagging.start()
				lagging.wantUnavailable(api.Mark{Key: "k40"})
				copied.awaitFailure(oldCopy)

				c.stop()
				copied.wantRefused(oldCopy) // with nobody there to tell it again
				copied.wipe()
				leader.isolate(false)
				c.start()
				copied.markEach("k", 3*transport.EntriesPerAppend, api.Replay)
			})
		})
	}
}

func TestAnOldCopyIsRefusedAtStartAndCanBeRecovered(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, realFiles)
		n := c.follower()
		n.do(api.Mark{Key: "early"}, api.Claimed)
		c.wantSameState()
		n.stop()
		putBack := n.keepCopy()
		cluster{n}.start()
		n.markEach("k", 5, api.Claimed)
		c.wantSameState()
		c.leader().awaitHealthChecks()
		n.stop()
		putBack()
		n.wantRefused(oldCopy)

		for _, other := range c.without(n) {
			other.wipe()
		}
		_, err := Recover(t.Context(), n.dir)
		must(t, err)
		c.start()
		n.do(api.Mark{Key: "early"}, api.Replay)
	})
}

// A node that is killed has applied less than it reported, and one that has received a
// snapshot has next to no log.
func TestANodeThatHasLostNothingIsNoOldCopy(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, oftenSnapshots)
		n := c.follower()
		n.stop()
		c.leader().markEach("k", 150, api.Claimed)
		cluster{n}.start()
		for _, n := range append(cluster{n}, c...) {
			c.wantSameState()
			c.leader().awaitHealthChecks()
			n.crash()
			cluster{n}.start()
			n.do(api.Seal{Key: "k0"}, api.Replay)
		}
	})
}

// The release says nothing of its process or of whom it has seen.
func TestAPeerThatSendsNoGossipIsLetIn(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		c.leader().awaitHealthChecks()
		now := c[0].running.Load().members.Hello()
		conn, err := c[1].dialAs(nil, &peer.Hello{
			MinVersion: 1, MaxVersion: now.MaxVersion, ClusterId: now.ClusterId, NodeId: now.NodeId, Name: now.Name,
		}, peer.Stream_RAFT)
		must(t, err)
		must(t, conn.Close())
		c[1].do(api.Mark{Key: "k"}, api.Claimed)
	})
}

// Each run of the copies starts further on than the last, and in the end further on than
// the good node has known them.
func TestOldCopiesThatHaveRunOnOverwriteNobody(t *testing.T) {
	for name, together := range map[string]bool{"it meets both": true, "it meets one and then the other": false} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				c := startCluster(t, realFiles)
				copies := c.copyAll()
				c[0].do(api.Mark{Key: "pay"}, api.Claimed)
				c.wantSameState()
				for _, n := range c[1:] {
					c[0].awaitSavedProgress(n.id(), c[0].status().AppliedIndex)
				}
				known := c[0].status().Term
				c.stop()
				c[1].dir, c[2].dir = copies[1], copies[2]
				for term := uint64(0); term <= known; c[1:].stop() {
					c[1:].start()
					c[1].markEach(fmt.Sprint("k", term), 10, api.Claimed)
					term = c[1].status().Term
				}
				c[1:].start()
				c[1:].leader().awaitHealthChecks()
				if together {
					c[0].wantToSurvive(c[1:], "pay")
					return
				}
				c[2].stop()
				c[0].start()
				c[1].awaitFailure(oldCopy)
				c[2].wantRefused(oldCopy)
			})
		})
	}
}

func TestANodeThatHasLostItsListOfRunsIsNoOldCopy(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		n := c.follower()
		for i := range 3 {
			n.do(api.Mark{Key: fmt.Sprint(i)}, api.Claimed)
			c.leader().awaitHealthChecks()
			if n.stop(); i == 1 {
				must(t, n.files().Remove(filepath.Join(n.dir, members.StateFile)))
			}
			cluster{n}.start()
		}
	})
}
