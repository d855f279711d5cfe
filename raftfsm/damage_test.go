package raftfsm

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestDamageIsNeverAWrongAnswer(t *testing.T) {
	const keys = 12
	for _, logStore := range []LogStore{Bolt, Pebble} {
		t.Run(string(logStore), func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				n := newLoneNode(t, logStore, realFiles)
				n.start()
				n.markEach("early", keys, api.Claimed)
				must(t, n.replica().raft.Snapshot().Error())
				n.markEach("late", keys, api.Claimed)
				killed := testkit.CopyDir(t, n.dir)
				n.stop()

				found := 0
				for damaged, what := range testkit.Damage(t, killed, 6) {
					if _, err := Check(t.Context(), testkit.CopyDir(t, damaged)); err != nil {
						found++
					}
					store, err := Open(damaged, n.newProcess())
					for i := 0; i < 2*keys && err == nil; i++ {
						prefix := []string{"early", "late"}[i/keys]
						var answer api.Answer
						if answer, err = store.Lookup(t.Context(), api.Lookup{Key: fmt.Sprint(prefix, i%keys)}); err == nil && string(answer.Record.Result) != prefix {
							t.Fatalf("with %s, got %+v", what, answer.Record)
						}
					}
					if store != nil {
						_ = store.Close()
					}
				}
				if found == 0 {
					t.Error("no damage was found")
				}
			})
		})
	}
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
func (c cluster) harmSnapshots(pattern string, harm func(path string) error) {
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
		paths, _ := filepath.Glob(filepath.Join(n.replica().snapshots.Newest().Checkpoint(), pattern))
		must(t, harm(paths[len(paths)-1]))
	}
}

func changeLastByte(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	data[len(data)-1] ^= 1
	return os.WriteFile(path, data, 0o600)
}

func TestADamagedSnapshotIsTakenAgainAndNotSent(t *testing.T) {
	for pattern, harm := range map[string]func(string) error{"MANIFEST-*": changeLastByte, "OPTIONS-*": os.Remove} {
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
		c := startCluster(t, realFiles)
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
		c := startCluster(t, realFiles)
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
		c := startCluster(t, realFiles)
		c.harmSnapshots("*", func(string) error { return nil })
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
		c := startCluster(t, realFiles)
		c.harmSnapshots("*", func(string) error { return nil })
		c[0].stop()
		must(t, os.RemoveAll(filepath.Join(c[0].dir, snapshotsDir)))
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
