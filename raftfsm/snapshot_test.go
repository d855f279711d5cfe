package raftfsm

import (
	"context"
	"crypto/rand"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/disk/datadir"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// glob returns the paths in the node's directory whose parts match the patterns.
func (n *testNode) glob(patterns ...string) []string {
	paths := []string{n.dir}
	for _, pattern := range patterns {
		var matches []string
		for _, dir := range paths {
			names, _ := n.files().List(dir)
			for _, name := range slices.Sorted(slices.Values(names)) {
				if match, _ := filepath.Match(pattern, name); match {
					matches = append(matches, filepath.Join(dir, name))
				}
			}
		}
		paths = matches
	}
	return paths
}

// generation names the node's database, which changes only by a restore.
func (n *testNode) generation() string {
	paths := n.glob(datadir.StateDir, "db-*")
	if len(paths) != 1 {
		n.t.Fatalf("%s has the databases %v", n.opts.Name, paths)
	}
	return filepath.Base(paths[0])
}

// outrun writes until no node of c has the entry after index in its log.
func (c cluster) outrun(index uint64) {
	testkit.Eventually(c[0].t, "the logs are truncated", func() bool {
		c[0].do(api.Seal{Key: "filler"}, api.OK)
		for _, n := range c {
			if first, _ := n.replica().log.FirstIndex(); first <= index+1 {
				return false
			}
		}
		return true
	})
}

// needSnapshot restarts a follower once the logs have moved on. Its disk calls onWrite
// for each write of a snapshot.
func (c cluster) needSnapshot(onWrite func() error) *testNode {
	n := c.follower()
	n.stop()
	others := c.without(n)
	others.outrun(others.leader().replica().raft.LastIndex())
	n.computer.AddFault(func(_ context.Context, op errorfs.Op) error {
		if op.Kind == errorfs.OpFileWrite && strings.Contains(op.Path, filepath.Join(n.dir, snapshotsDir)) {
			return onWrite()
		}
		return nil
	})
	n.start()
	return n
}

func TestAFollowerThatCannotStoreASnapshotStopsAndCatchesUpOnceMended(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, oftenSnapshots)
		var mended atomic.Bool
		n := c.needSnapshot(func() error {
			if mended.Load() {
				return nil
			}
			return errorfs.ErrInjected
		})
		n.awaitFailure("store a snapshot")
		n.stop()
		mended.Store(true)
		n.start()
		c.wantSameState()
	})
}

func TestAFollowerDownPastTruncationCatchesUpBySnapshot(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, oftenSnapshots)
		leader, down := c.leader(), c.follower()
		leader.markEach("before", 10, api.Claimed)
		held := leader.do(api.Claim{Key: "held", Lease: time.Hour}, api.Claimed).Record
		c.wantSameState()
		generation := down.generation()
		down.stop()

		index := leader.status().AppliedIndex
		leader.do(api.Commit{Key: "held", Token: held.Token, Result: []byte("done")}, api.OK)
		leader.markEach("while down", 20, api.Claimed)
		c.without(down).outrun(index + 1)
		down.start()
		c.wantSameState()
		if down.generation() == generation {
			t.Fatal("it caught up without restoring a snapshot")
		}

		// With the leader gone nothing commits without it, before or after a restart.
		leader.stop()
		down.markEach("after", 10, api.Claimed)
		down.stop()
		down.start()
		down.do(api.Claim{Key: "held"}, api.Replay)
		down.markEach("while down", 20, api.Replay)
		c.without(leader).wantSameState()
	})
}

func TestTheLogIsKeptForAFollowerThatIsReceivingASnapshot(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, oftenSnapshots)
		slow := c.follower()
		slow.stop()
		others := c.without(slow)
		others.outrun(c.leader().status().AppliedIndex + minTrailing)

		receiving, resume := make(chan struct{}), make(chan struct{})
		hold := sync.OnceFunc(func() { close(receiving); <-resume })
		slow.computer.AddFault(func(_ context.Context, op errorfs.Op) error {
			if op.Kind == errorfs.OpCreate && strings.Contains(op.Path, snapshotsDir) {
				hold()
			}
			return nil
		})
		slow.start()
		<-receiving
		others[0].markEach("meanwhile", 200, api.Claimed) // three snapshots' worth
		close(resume)

		c.wantSameState()
		if got := slow.generation(); got != "db-000002" {
			t.Errorf("its database is %s: one snapshot was not enough", got)
		}
		others.outrun(c.leader().status().AppliedIndex) // and truncation goes on
	})
}

func TestANodeDownForLongerThanTheTTLReplaysToTheSameState(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		leader, down := c.leader(), c.follower()
		generation := down.generation()
		down.stop()

		leader.do(api.Mark{Key: "reused", Step: "s", TTL: time.Hour, Result: []byte("first")}, api.Claimed)
		leader.do(api.Mark{Key: "reused", Step: "s", Result: []byte("refused")}, api.Replay)
		leader.do(api.Mark{Key: "gone", TTL: time.Hour}, api.Claimed)
		leader.do(api.Claim{Key: "doubted", TTL: time.Hour}, api.Claimed)
		c.target(nil).Advance(2 * time.Hour)
		testkit.Eventually(t, "the keys expire", func() bool {
			return leader.do(api.Lookup{Key: "gone"}, api.OK).Record.State == api.StateAbsent
		})
		leader.do(api.Mark{Key: "reused", Step: "s", Result: []byte("second")}, api.Claimed)

		down.start()
		c.wantSameState()
		own, err := down.replica().machine.List(api.List{AllNamespaces: true, Limit: api.MaxListLimit})
		if got := own.Records; err != nil || len(got) != 2 || got[0].State != api.StateInDoubt || got[1].Key != "reused" {
			t.Errorf("it holds %+v, %v", got, err)
		}
		if down.generation() != generation {
			t.Error("it restored a snapshot instead of replaying")
		}
	})
}

func TestARestartRewritesNothing(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, oftenSnapshots)
		c[0].markEach("k", 10, api.Claimed)
		c.outrun(10)
		c.wantSameState()
		generation := c[0].generation()
		c.stop()
		c.start()
		c[0].markEach("k", 10, api.Replay)
		if got := c[0].generation(); got != generation {
			t.Errorf("the database went from %s to %s", generation, got)
		}
	})
}

// A received snapshot is durable before it is restored. A node that crashes in
// between is staged here by putting the leader's snapshot in its directory.
func TestASnapshotThatWasReceivedButNotRestoredIsRestoredAtStart(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, oftenSnapshots)
		leader, down := c.leader(), c.follower()
		down.stop()
		leader.markEach("k", 10, api.Claimed)
		c.without(down).outrun(leader.status().AppliedIndex)
		c.stop()
		_, err := vfs.Clone(leader.files(), down.files(), filepath.Join(leader.dir, snapshotsDir), filepath.Join(down.dir, snapshotsDir))
		must(t, err)

		down.start() // alone, so nobody can make up for it
		if status := down.status(); status.SnapshotIndex == 0 || status.AppliedIndex < status.SnapshotIndex {
			t.Fatalf("it has applied %d, under a snapshot of %d", status.AppliedIndex, status.SnapshotIndex)
		}
		c.without(down).start()
		c.wantSameState()
	})
}

func TestASweepReleasesWhatTheLastSnapshotHeld(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, func(o *Options) { o.SnapshotBytes = 4 << 20 })
		tables := func() (size int64) {
			for _, path := range append(c[2].glob(datadir.StateDir, "*", "*.sst"), c[2].glob(snapshotsDir, "*", "db", "*.sst")...) {
				if info, err := c[2].files().Stat(path); err == nil {
					size += info.Size()
				}
			}
			return size
		}
		result := make([]byte, api.MaxResultBytes)
		rand.Read(result)
		for _, key := range "abcdef" {
			c[0].do(api.Mark{Key: string(key), TTL: time.Hour, Result: result}, api.Claimed)
		}
		testkit.Eventually(t, "there is a snapshot", func() bool { return c[2].status().SnapshotIndex > 0 && tables() > 4<<20 })
		c.target(nil).Advance(2 * time.Hour)
		testkit.Eventually(t, "the space is back", func() bool { return tables() < 1<<20 })
	})
}
