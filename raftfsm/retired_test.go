package raftfsm

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/disk/datadir"
	"github.com/onceward/onceward/internal/testing/testkit"
	"github.com/onceward/onceward/raftfsm/internal/members"
	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// copyAll restarts the cluster, and returns a copy of each directory as it was in between.
func (c cluster) copyAll() (dirs []string) {
	c.wantSameState()
	c.stop()
	for _, n := range c {
		dirs = append(dirs, testkit.CopyDir(n.t, n.dir))
	}
	c.start()
	return dirs
}

// wantToSurvive starts the node beside others that would overwrite it, waits until they have
// stopped as old copies, and checks that the node can still give the store its key.
func (n *testNode) wantToSurvive(others cluster, key string) {
	n.start()
	for _, other := range others {
		other.awaitFailure(oldCopy)
		other.wipe()
	}
	n.stop()
	_, err := Recover(n.t.Context(), n.dir)
	must(n.t, err)
	append(cluster{n}, others...).start()
	n.do(api.Mark{Key: key}, api.Replay)
}

func TestOldCopiesOfReplacedMembersOverwriteNobody(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, realFiles)
		copies := c.copyAll()
		c.leader().markEach("k", 5, api.Claimed)
		c.wantSameState()
		c.leader().awaitHealthChecks()
		for _, n := range c[1:] {
			n.wipe()
			cluster{n}.start()
			c[0].awaitMembers("n1 n2 n3")
		}
		c[0].do(api.Mark{Key: "pay"}, api.Claimed)
		c.wantSameState()
		c.stop()
		c[1].dir, c[2].dir = copies[1], copies[2]
		c[1:].start()
		c[0].wantToSurvive(c[1:], "pay")
	})
}

func TestARemovedMemberOpensNoStreamToANodeWithoutALeader(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		hello := c[2].running.Load().members.Hello()
		_, err := c[0].admin().RemoveMember(t.Context(), "n3")
		must(t, err)
		c[0].do(api.Mark{Key: "k"}, api.Claimed)
		c[:2].wantSameState()
		c.stop()
		c[0].start()
		for _, stream := range []peer.Stream{peer.Stream_RAFT, peer.Stream_PROBE} {
			_, err := c[0].dialAs(nil, hello, stream)
			wantError(t, err, "is not a member")
		}
	})
}

// The member is away when it is removed, so its own log says that it still has a vote.
func TestARemovedMemberVotesForNobodyUntilItIsAddedAgain(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		removed := c[2]
		removed.stop()
		_, err := c[0].admin().RemoveMember(t.Context(), "n3")
		must(t, err)
		c[:2].leader().awaitHealthChecks()
		removed.start()
		removed.awaitProblem("it is not a member")
		stale := c[0].running.Load().members.Hello()
		stale.Gossip = nil
		_, err = removed.dialAs(nil, stale, peer.Stream_RAFT)
		wantError(t, err, "is not a member")

		must(t, c.add(removed))
		c[0].awaitMembers("n1 n2 n3")
		c[1].stop()
		removed.do(api.Mark{Key: "needs its vote"}, api.Claimed)
	})
}

func TestAMemberThatWasAddedAgainJustBeforeACrashIsLetIn(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, realFiles)
		for _, name := range []string{"n3", "n2"} {
			_, err := c[0].admin().RemoveMember(t.Context(), name)
			must(t, err)
			c[0].awaitMembers(map[string]string{"n3": "n1 n2", "n2": "n1"}[name])
		}
		c[2].stop()
		c[0].stop()
		path := filepath.Join(c[0].dir, members.StateFile)
		stale, err := os.ReadFile(path)
		must(t, err)
		c[:1].start()
		must(t, c.add(c[1]))
		c[0].awaitMembers("n1 n2")
		c.stop()

		// The last save is lost, but not the run, which is saved before the node answers anybody.
		dir, err := datadir.Existing(c[0].dir)
		must(t, err)
		var before, after map[string]json.RawMessage
		must(t, errors.Join(dir.Read(members.StateFile, &after), os.WriteFile(path, stale, 0o600), dir.Read(members.StateFile, &before)))
		after["membership"] = before["membership"]
		must(t, errors.Join(dir.Write(members.StateFile, after), dir.Close()))

		c[:2].start()
		c[0].do(api.Mark{Key: "needs both votes"}, api.Claimed)
	})
}
