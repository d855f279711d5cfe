package raftfsm

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/raftfsm/internal/peer"
)

const oldCopy = "is an old copy"

func (n *testNode) wantRefused(part string) {
	n.t.Helper()
	store, err := Open(n.dir, n.opts)
	if wantError(n.t, err, part); err == nil {
		_ = store.Close()
	}
}

// awaitSavedSighting waits until the node's disk says that a member has applied index.
func (n *testNode) awaitSavedSighting(id string, index uint64) {
	testkit.Eventually(n.t, n.opts.Name+" has saved how far "+id+" is", func() bool {
		var file struct {
			Value struct {
				Seen map[string]struct{ Index uint64 }
			}
		}
		data, _ := os.ReadFile(filepath.Join(n.dir, "peers.json"))
		return json.Unmarshal(data, &file) == nil && file.Value.Seen[id].Index >= index
	})
}

// The copy and the follower that lags are a majority, and neither has the keys.
func TestAnOldCopyAndALaggingFollowerElectNobody(t *testing.T) {
	for name, killed := range map[string]bool{"the follower was stopped": false, "the follower was killed": true} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t)
			leader := c.leader()
			copied, lagging := c.without(leader)[0], c.without(leader)[1]
			c.wantSameState()
			snapshot := testkit.CopyDir(t, copied.dir) // while it runs, so in the same term and process

			lagging.disk.Lock()
			leader.markEach("k", 3*entriesPerAppend, api.Claimed)
			if leader.awaitSurveys(); killed {
				lagging.awaitSavedSighting(copied.id(), leader.status().AppliedIndex)
				lagging.dir = testkit.CopyDir(t, lagging.dir)
			}
			leader.awaitSurveys()
			leader.isolate(true)
			lagging.disk.Unlock()
			c.stop()

			copied.dir = snapshot
			copied.start() // nobody is there to tell it
			lagging.start()
			lagging.wantUnavailable(api.Mark{Key: "k40"})
			copied.awaitFailure(oldCopy)

			c.stop()
			copied.wantRefused(oldCopy) // with nobody there to tell it again
			copied.wipe()
			leader.isolate(false)
			c.start()
			copied.markEach("k", 3*entriesPerAppend, api.Replay)
		})
	}
}

func TestAnOldCopyIsRefusedAtStartAndCanBeRecovered(t *testing.T) {
	c := startCluster(t)
	n := c.follower()
	n.do(api.Mark{Key: "early"}, api.Claimed)
	c.wantSameState()
	n.stop()
	snapshot := testkit.CopyDir(t, n.dir)
	cluster{n}.start()
	n.markEach("k", 5, api.Claimed)
	c.wantSameState()
	c.leader().awaitSurveys()
	n.stop()
	n.dir = snapshot
	n.wantRefused(oldCopy)

	for _, other := range c.without(n) {
		other.wipe()
	}
	_, err := Recover(t.Context(), n.dir)
	must(t, err)
	c.start()
	n.do(api.Mark{Key: "early"}, api.Replay)
}

// A node that is killed has applied less than it reported, and one that has received a
// snapshot has next to no log.
func TestANodeThatHasLostNothingIsNoOldCopy(t *testing.T) {
	c := startCluster(t, oftenSnapshots)
	n := c.follower()
	n.stop()
	c.leader().markEach("k", 150, api.Claimed)
	cluster{n}.start()
	for _, n := range append(cluster{n}, c...) {
		c.wantSameState()
		c.leader().awaitSurveys()
		killed := testkit.CopyDir(t, n.dir)
		n.crash()
		n.dir = killed
		cluster{n}.start()
		n.do(api.Seal{Key: "k0"}, api.Replay)
	}
}

// The release says nothing of its process or of whom it has seen.
func TestAPeerThatSendsNoSightingsIsLetIn(t *testing.T) {
	c := startCluster(t)
	c.leader().awaitSurveys()
	now := c[0].running.Load().hello()
	conn, err := c[1].dialAs(nil, &peer.Hello{
		MinVersion: 1, MaxVersion: now.MaxVersion, ClusterId: now.ClusterId, NodeId: now.NodeId, Name: now.Name,
	}, peer.Stream_RAFT)
	must(t, err)
	must(t, conn.Close())
	c[1].do(api.Mark{Key: "k"}, api.Claimed)
}
