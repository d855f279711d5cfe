package raftfsm

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// A damaged node may refuse to start, or stop later, but only if Check finds the damage too.
func TestDamageIsNeverAWrongAnswer(t *testing.T) {
	for _, logStore := range []LogStore{Bolt, Pebble} {
		t.Run(string(logStore), func(t *testing.T) {
			simulateFailure(t, func(t *testing.T) {
				n := newLoneNode(t, logStore, realFiles)
				n.start()
				n.markEach("early", damagedKeys, api.Claimed)
				must(t, n.replica().raft.Snapshot().Error())
				n.markEach("late", damagedKeys, api.Claimed)
				killed := testkit.CopyDir(t, n.dir)
				n.stop()
				n.opts.OnFailure, n.opts.Logger = nil, nil
				must(t, n.lookUpAll(testkit.CopyDir(t, killed), "no damage"))

				var answered, refused int
				for damaged, what := range testkit.Damage(t, killed, 6) {
					_, found := Check(t.Context(), testkit.CopyDir(t, damaged))
					switch err := n.lookUpAll(damaged, what); {
					case err == nil:
						answered++
					case found == nil:
						t.Errorf("with %s, Check finds nothing, and the node fails: %v", what, err)
					default:
						refused++
					}
				}
				if answered == 0 || refused == 0 {
					t.Errorf("%d damaged copies answered and %d were refused; want some of each", answered, refused)
				}
			})
		})
	}
}

const damagedKeys = 12

// lookUpAll runs the node on dir, and returns its first error. A wrong answer fails the test.
func (n *testNode) lookUpAll(dir, damage string) error {
	store, err := Open(dir, n.newProcess())
	if err != nil {
		return err
	}
	defer store.Close()
	for _, prefix := range []string{"early", "late"} {
		for i := range damagedKeys {
			answer, err := store.Lookup(n.t.Context(), api.Lookup{Key: fmt.Sprint(prefix, i)})
			if err != nil {
				return err
			}
			if string(answer.Record.Result) != prefix {
				n.t.Fatalf("with %s, got %+v", damage, answer.Record)
			}
		}
	}
	return nil
}

// Bolt would fall back on its other root, and so forget the last append.
func TestDamageToEitherOfBoltsRootsIsRefused(t *testing.T) {
	simulate(t, func(t *testing.T) {
		n := startCluster(t, realFiles)[0]
		n.stop()
		for page := range 2 {
			dir := testkit.CopyDir(t, n.dir)
			data, err := os.ReadFile(filepath.Join(dir, logFile))
			must(t, err)
			data[page*os.Getpagesize()+64] ^= 1
			must(t, os.WriteFile(filepath.Join(dir, logFile), data, 0o600))
			_, err = Open(dir, n.newProcess())
			wantError(t, err, "wrong checksum")
		}
	})
}

// harmSnapshots has each node take a snapshot, which has keys in its last table alone, and
// truncate its log. Then it harms the snapshot's last file of that pattern.
func (c cluster) harmSnapshots(pattern string, harm func(files vfs.FS, path string) error) {
	t := c[0].t
	c[0].awaitMembers("n1 n2 n3") // Raft takes none while they change
	for range 2 {
		c[0].markEach(rand.Text(), 5, api.Claimed)
		c.wantSameState()
		for _, n := range c {
			r := n.replica().raft
			cfg := r.ReloadableConfig()
			cfg.TrailingLogs = 1
			must(t, r.ReloadConfig(cfg))
			must(t, r.Snapshot().Error())
		}
	}
	for _, n := range c {
		paths := n.glob(snapshotsDir, filepath.Base(filepath.Dir(n.replica().snapshots.Newest().Checkpoint())), "db", pattern)
		must(t, harm(n.files(), paths[len(paths)-1]))
	}
}

func changeLastByte(files vfs.FS, path string) error {
	data, err := disk.ReadFile(files, path)
	if err != nil {
		return err
	}
	f, err := files.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = f.WriteAt([]byte{data[len(data)-1] ^ 1}, int64(len(data)-1))
	return errors.Join(err, f.Close())
}

func TestADamagedSnapshotIsTakenAgainAndNotSent(t *testing.T) {
	for pattern, harm := range map[string]func(vfs.FS, string) error{"MANIFEST-*": changeLastByte, "OPTIONS-*": vfs.FS.Remove} {
		t.Run(pattern, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				c := startCluster(t, realFiles)
				c.harmSnapshots(pattern, harm)
				c[2].stop()
				_, err := Check(t.Context(), c[2].dir)
				wantError(t, err, "check the snapshot")
				if got, err := Recover(t.Context(), c[2].dir); err != nil || got.Records != 10 {
					t.Errorf("it needs no snapshot, and is recovered as %+v, %v", got, err)
				}

				c[2].wipe()
				c[2].start()
				c.wantSameState()

				c.harmSnapshots(pattern, harm) // the first time is not held against it
				c[2].wipe()
				c[2].start()
				c.wantSameState()
			})
		})
	}
}

// Raft takes no snapshot until it has applied an entry, and none commits without the follower.
func TestADamagedSnapshotIsTakenAgainByALeaderThatHasAppliedNothing(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		c[2].stop()
		c[0].do(api.Mark{Key: "k"}, api.Claimed)
		c[:2].harmSnapshots("MANIFEST-*", changeLastByte)
		c.stop()
		cluster{c[0], c[2]}.start()
		c[2].do(api.Mark{Key: "k"}, api.Replay)
	})
}

func TestADamagedTableStopsItsNodeAndSpreadsToNoOther(t *testing.T) {
	simulateFailure(t, func(t *testing.T) {
		c := startCluster(t)
		c.harmSnapshots("*.sst", changeLastByte) // in the state too, by its hard link
		c[2].wipe()
		c[2].start()
		select {
		case err := <-c[0].failure:
			wantError(t, err, "pebble")
		case err := <-c[1].failure:
			wantError(t, err, "pebble")
		case <-time.After(testkit.Timeout):
			t.Error("no node has stopped")
		}
		if c[2].status().SnapshotIndex > 0 {
			t.Error("it was sent")
		}
	})
}

func TestANodeStopsOnASnapshotThatHasLessThanItClaims(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		c.harmSnapshots("*", func(vfs.FS, string) error { return nil })
		for _, n := range c {
			n.replica().snapshots.Newest().Manifest.AppliedIndex += 1000
		}
		c[2].wipe()
		c[2].start()
		c[2].awaitFailure("it should have entry")
	})
}

func TestANodeThatHasLostItsSnapshotSaysSo(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		c.harmSnapshots("*", func(vfs.FS, string) error { return nil })
		c[0].stop()
		must(t, c[0].files().RemoveAll(filepath.Join(c[0].dir, snapshotsDir)))
		for range 2 { // the first has closed what it opened
			c[0].wantRefused("the snapshot before it, is missing")
		}
	})
}

// Pebble starts a new write-ahead log as each memtable fills, and its first few are small.
func TestAPebbleLogThatLacksAFileIsRefusedUntilItIsPutBack(t *testing.T) {
	simulate(t, func(t *testing.T) {
		const keys = 30
		n := newLoneNode(t, Pebble, realFiles)
		n.start()
		for i := range keys {
			n.do(api.Mark{Key: fmt.Sprint(i), Result: make([]byte, 60<<10)}, api.Claimed)
		}
		killed := testkit.CopyDir(t, n.dir)
		n.stop()
		logs, _ := fs.Glob(os.DirFS(killed), logFile+".pebble/*.log")
		if len(logs) < 3 {
			t.Fatalf("it has the logs %v", logs)
		}
		for _, log := range logs {
			dir, aside := testkit.CopyDir(t, killed), filepath.Join(t.TempDir(), "aside")
			must(t, os.Rename(filepath.Join(dir, log), aside))
			_, err := Check(t.Context(), dir)
			wantError(t, err, "put back any file")
			_, err = Open(dir, n.newProcess())
			wantError(t, err, "put back any file")
			must(t, os.Rename(aside, filepath.Join(dir, log)))
			if got, err := Recover(t.Context(), dir); err != nil || got.Records != keys {
				t.Errorf("with %s back, it is recovered as %+v, %v", log, got, err)
			}
		}
	})
}
