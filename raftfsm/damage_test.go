package raftfsm

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/testkit"
)

// A lone node has no peer to mend what it has lost, so any loss shows in its answers.
func TestDamageIsNeverAWrongAnswer(t *testing.T) {
	const keys = 12
	for _, logStore := range []LogStore{Bolt, Pebble} {
		t.Run(string(logStore), func(t *testing.T) {
			t.Parallel()
			n := &testNode{t: t, dir: t.TempDir(), opts: Options{
				Name: "n1", Peers: map[string]string{"n1": testkit.Addresses(t, 1)[0]},
				LogStore: logStore, ElectionTimeout: minElectionTimeout, Timeout: testkit.Patience,
			}}
			n.start()
			n.markEach("early", keys, api.Claimed)
			must(t, n.replica().raft.Snapshot().Error())
			n.markEach("late", keys, api.Claimed)
			testkit.AwaitMark(t, filepath.Join(n.dir, logFile+".highwater"), n.status().AppliedIndex)
			killed := testkit.CopyDir(t, n.dir)
			n.stop()

			found := 0
			for damaged, what := range testkit.Damage(t, killed, 6) {
				if _, err := Check(t.Context(), testkit.CopyDir(t, damaged)); err != nil {
					found++
				}
				store, err := Open(damaged, n.opts)
				for i := 0; i < 2*keys && err == nil; i++ {
					prefix := []string{"early", "late"}[i/keys]
					var answer api.Answer
					if answer, err = store.Lookup(t.Context(), api.Lookup{Key: fmt.Sprint(prefix, i%keys)}); err == nil && string(answer.Record.Result) != prefix {
						t.Fatalf("with %s damaged, got %+v", what, answer.Record)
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
	}
}

// Bolt would fall back on its other root, and so forget the last append.
func TestDamageToEitherOfBoltsRootsIsRefused(t *testing.T) {
	n := startCluster(t)[0]
	n.stop()
	for page := range 2 {
		dir := testkit.CopyDir(t, n.dir)
		data, err := os.ReadFile(filepath.Join(dir, logFile))
		must(t, err)
		data[page*os.Getpagesize()+64] ^= 1
		must(t, os.WriteFile(filepath.Join(dir, logFile), data, 0o600))
		_, err = Open(dir, n.opts)
		wantError(t, err, "wrong checksum")
	}
}
