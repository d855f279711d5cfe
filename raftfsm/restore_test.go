package raftfsm

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/base/backup"
	"github.com/onceward/onceward/internal/disk/datadir"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func (n *testNode) backup() []byte {
	var data bytes.Buffer
	_, err := n.admin().Backup(n.t.Context(), &data)
	must(n.t, err)
	return data.Bytes()
}

func (n *testNode) restore(data []byte) {
	_, err := engine.Restore(n.t.Context(), n.dir, bytes.NewReader(data))
	must(n.t, err)
}

func (n *testNode) wantPaused() {
	n.t.Helper()
	_, err := n.store().Claim(n.t.Context(), api.Claim{Key: "new"})
	wantError(n.t, err, "paused: ")
}

// useAlone opens a directory as a command with --data does.
func useAlone(t *testing.T, dir string, use func(*testNode)) {
	store, err := engine.Open(dir, engine.Options{})
	must(t, err)
	alone := &testNode{t: t}
	alone.running.Store(&runningNode{store: store})
	use(alone)
	must(t, store.Close())
}

func TestARestoredDirectoryThatWasUsedAloneStillBootstrapsACluster(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := newCluster(t, realFiles)
		useAlone(t, t.TempDir(), func(alone *testNode) { c[0].restore(alone.backup()) })
		useAlone(t, c[0].dir, func(alone *testNode) {
			alone.do(api.Lookup{Key: "k"}, api.OK)
			alone.markEach("k", 3, api.Claimed)
			c[0].dir = testkit.CopyDir(t, c[0].dir) // as if it were killed
		})

		c.start()
		c[1].markEach("k", 3, api.Replay)
		c.stop()
		c.start()
		c[1].wantPaused()
		must(t, c.follower().admin().Resume(t.Context()))
		c.stop()
		c.start()
		c[1].do(api.Claim{Key: "resumed"}, api.Claimed)
		c.wantSameState()
		c.stop()

		// A recovery pauses it again.
		_, err := Recover(t.Context(), c[0].dir)
		must(t, err)
		useAlone(t, c[0].dir, func(alone *testNode) {
			alone.markEach("k", 3, api.Replay)
			alone.wantPaused()
		})
	})
}

func TestEmptyNodesThatMayNotBootstrapWaitForARestoredOne(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := newCluster(t, realFiles, func(o *Options) { o.NoBootstrap = true })
		for _, n := range c {
			n.start()
		}
		time.Sleep(time.Minute)
		for _, n := range c {
			if status := n.status(); status.Cluster != "" || !strings.Contains(status.Problem, "--no-bootstrap") {
				t.Errorf("%s is in the cluster %q, and has the problem %q", n.opts.Name, status.Cluster, status.Problem)
			}
		}

		c.stop()
		c[2].wipe()
		useAlone(t, t.TempDir(), func(alone *testNode) {
			alone.markEach("k", 3, api.Claimed)
			c[2].restore(alone.backup())
		})
		c.start()
		c[0].markEach("k", 3, api.Replay)
	})
}

func TestARestoredDirectoryThatHasLostAMarkBootstrapsNoCluster(t *testing.T) {
	simulate(t, func(t *testing.T) {
		n := newLoneNode(t, Bolt, realFiles)
		useAlone(t, t.TempDir(), func(alone *testNode) { n.restore(alone.backup()) })
		useAlone(t, n.dir, func(alone *testNode) {
			alone.do(api.Mark{Key: "the last key"}, api.Claimed)
			n.dir = testkit.CopyDir(t, n.dir) // as if it were killed
		})
		logs, _ := filepath.Glob(filepath.Join(n.dir, "state", "*", "*.log"))
		for _, path := range logs {
			data, err := os.ReadFile(path)
			must(t, errors.Join(err, os.WriteFile(path, bytes.ReplaceAll(data, []byte("last key"), []byte("lost key")), 0o600)))
		}
		n.start()
		n.awaitFailure("damaged")
	})
}

func TestABackupHasTheClockGapOfTheMajority(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		leader := c.leader()
		leader.clock.Step(time.Hour)
		leader.awaitProblem("is off by")
		head, _, err := backup.Verify(bytes.NewReader(leader.backup()))
		if err != nil || head.ClockGap.Abs() > time.Minute {
			t.Errorf("got %+v, %v", head, err)
		}
	})
}

func TestNoNodeRemembersAnAnswerFromItsFuture(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		now := c[0].do(api.Mark{Key: "k"}, api.Claimed).Now
		c.wantSameState()
		for _, n := range c {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			wantError(t, n.admin().Remembers(ctx, now.Add(time.Hour)), "old copy")
			cancel()
		}
	})
}

func TestRecoverMakesAPausedStoreOfAStandaloneCopy(t *testing.T) {
	var id string
	dir := t.TempDir()
	useAlone(t, dir, func(alone *testNode) {
		alone.markEach("k", 3, api.Claimed)
		id, dir = alone.status().Cluster, testkit.CopyDir(t, dir)
	})
	_, err := Recover(t.Context(), dir)
	must(t, err)
	useAlone(t, dir, func(alone *testNode) {
		alone.markEach("k", 3, api.Replay)
		if alone.wantPaused(); alone.status().Cluster == id {
			t.Error("it has kept its id")
		}
	})
}

func TestEveryNodeOfAClusterThatWasPutBackWholeRefusesWhoeverSawMore(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		before := c[0].do(api.Mark{Key: "before"}, api.Claimed).Now
		c.stop()
		var putBack []func()
		for _, n := range c {
			putBack = append(putBack, n.keepCopy())
		}
		c.start()
		after := c[0].do(api.Mark{Key: "after"}, api.Claimed).Now
		c.leader().stop()
		for _, n := range c {
			if n.running.Load() != nil { // an election is no old copy
				must(t, n.admin().Remembers(t.Context(), after))
			}
		}
		c.stop()

		for _, f := range putBack {
			f()
		}
		c.start()
		for _, n := range c {
			must(t, n.admin().Remembers(t.Context(), before))
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			wantError(t, n.admin().Remembers(ctx, after), "old copy")
			cancel()
		}
	})
}

func TestAStandaloneStoreGrowsIntoACluster(t *testing.T) {
	simulate(t, func(t *testing.T) {
		for _, keys := range []int{0, 20} {
			store, err := engine.Open(t.TempDir(), engine.Options{})
			must(t, err)
			alone := &testNode{t: t}
			alone.running.Store(&runningNode{store: store})
			alone.markEach("k", keys, api.Claimed)
			c := newCluster(t, realFiles)
			c[1].restore(alone.backup()) // not the first by name, which must not found an empty one
			must(t, store.Close())

			c.start()
			c[0].markEach("k", keys, api.Replay)
			c.wantSameState()
			c[1].wipe() // nothing rests on it alone
			c[0].markEach("k", keys, api.Replay)
			c[2].wantPaused()
			must(t, c[2].admin().Resume(t.Context()))
			c[2].do(api.Claim{Key: "new"}, api.Claimed)
			c.stop()
		}
	})
}

func TestARestoredNodeBootstrapsNothingBesideOtherRecords(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, realFiles)
		data := c[0].backup()
		c[0].wipe()
		c[0].restore(data)
		c[0].start()
		c[0].awaitProblem("a restored node bootstraps a new one, once the others are empty")
		c[0].wantUnavailable(api.Lookup{Key: "k"})

		c[1].wipe()
		c[2].wipe()
		c[1].restore(data)
		c[1].start()
		c[2].start()
		c[0].awaitProblem("n2 was restored too")
		c[2].wantUnavailable(api.Lookup{Key: "k"})
	})
}

func TestAFollowersBackupHasAllThatWasAnswered(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		leader, follower := c.leader(), c.follower()
		resume := follower.stallLog()
		leader.do(api.Mark{Key: "k"}, api.Claimed)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := follower.admin().Backup(ctx, io.Discard)
		resume()
		if err == nil {
			t.Error("it made a backup before it had the key")
		}
		if summary, err := follower.admin().Backup(t.Context(), io.Discard); summary.Records != 1 || err != nil {
			t.Errorf("got %+v, %v", summary, err)
		}
	})
}

func TestRecoverKeepsAllThatTheSurvivorHadLogged(t *testing.T) {
	for i, logStore := range []LogStore{Bolt, Pebble} {
		t.Run(string(logStore), func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				c := startCluster(t, realFiles, oftenSnapshots)
				c[0].markEach("k", 100, api.Claimed)
				testkit.Eventually(t, "there is a snapshot", func() bool { return c[i].status().SnapshotIndex > 0 })
				c.stop()
				for _, n := range c {
					n.opts.SnapshotBytes = 0
				}
				c.start()
				c[0].markEach("logged", 5, api.Claimed)
				c.wantSameState()
				old, killed := c[0].status().Cluster, testkit.CopyDir(t, c[i].dir) // its state has yet to be flushed
				for _, n := range c {
					n.wipe()
				}
				c[i].dir = killed

				before, err := Check(t.Context(), killed)
				must(t, err)
				after, err := Recover(t.Context(), killed)
				if err != nil || before.Records > 100 || after != (api.Summary{Cluster: old, Index: before.Index, Now: before.Now, Records: 105}) {
					t.Fatalf("%+v is recovered as %+v, %v", before, after, err)
				}
				store, err := engine.Open(testkit.CopyDir(t, killed), engine.Options{})
				must(t, err)
				must(t, store.Close())

				c.start()
				c[2].markEach("k", 100, api.Replay)
				c[2].markEach("logged", 5, api.Replay)
				c[2].wantPaused()
				if c.wantSameState(); c[2].status().Cluster == old {
					t.Error("it has kept its id")
				}
			})
		})
	}
}

func TestRecoverRefusesWhatIsNoSurvivor(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, realFiles)
		c[0].do(api.Mark{Key: "k"}, api.Claimed)
		_, err := Recover(t.Context(), c[0].dir)
		wantError(t, err, "in use")
		emptied := c.newcomer("n4")
		emptied.start()
		emptied.awaitProblem("it is not a member")
		emptied.stop()
		_, err = Recover(t.Context(), emptied.dir)
		wantError(t, err, "has no entries")

		// One that was cut short may have applied what was never committed.
		c.wantSameState()
		c.stop()
		dir, err := datadir.Existing(c[0].dir)
		must(t, err)
		id := dir.Identity()
		id.Mode = datadir.Recovering
		must(t, errors.Join(dir.Save(id), dir.Close()))
		c[0].wantRefused("recover it again")
		_, err = Recover(t.Context(), c[0].dir)
		must(t, err)
	})
}
