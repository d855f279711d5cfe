package engine_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// One file of a directory is damaged or lost. The store may then refuse to open, or stop, or work
// as before. But it must never report a key that it had as absent, and Check must notice any damage
// that matters.
func TestDamageIsNeverAWrongAnswer(t *testing.T) {
	t.Parallel()
	const keys = 30
	dir := t.TempDir()
	mark := func(i int) api.Mark { return api.Mark{Key: fmt.Sprint(i), Step: fmt.Sprint(i), Result: noise(100 + i)} }
	var store *api.Store
	for i := range keys {
		if i%(keys/3) == 0 { // so that there are tables, and changes in the manifest
			if store != nil {
				must(t, store.Close())
			}
			store = open(t, dir, engine.Options{})
		}
		do(t, store, mark(i), api.Claimed)
	}
	killed := testkit.CopyDir(t, dir)
	backup, last := backupOf(t, store) // which adds an entry
	must(t, store.Close())

	index := map[string]uint64{"killed": keys, "closed": last.Index, "restored": last.Index}
	for name, dir := range map[string]string{"killed": killed, "closed": dir, "restored": restore(t, backup)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if summary, err := engine.Check(t.Context(), dir); err != nil || summary.Index != index[name] {
				t.Fatalf("undamaged, it has %+v, %v", summary, err)
			}
			found := 0
			for damaged, what := range testkit.Damage(t, dir, 12) {
				_, checked := engine.Check(t.Context(), damaged)
				store, err := engine.Open(damaged, engine.Options{Timeout: testkit.Timeout})
				for i := 0; i < keys && err == nil; i++ {
					var answer api.Answer
					if answer, err = store.Mark(t.Context(), mark(i)); err == nil && (answer.Outcome != api.Replay || !bytes.Equal(answer.Record.Result, mark(i).Result)) {
						t.Fatalf("with %s, key %d is %s", what, i, answer.Outcome)
					}
				}
				if store != nil {
					_ = store.Close()
				}
				if checked != nil {
					found++
				} else if err != nil {
					t.Errorf("with %s, Check passes, and then: %v", what, err)
				}
			}
			if found == 0 {
				t.Error("no damage was found")
			}
		})
	}
}

// Pebble starts a new log as each memtable fills, and its first few are small.
func TestAStoreThatLacksALogIsRefusedUntilItIsPutBack(t *testing.T) {
	t.Parallel()
	const keys = 40
	dir := t.TempDir()
	store := open(t, dir, engine.Options{})
	for i := range keys {
		do(t, store, api.Mark{Key: fmt.Sprint(i), Result: noise(50 << 10)}, api.Claimed)
		_, err := store.List(t.Context(), api.List{Limit: 1}) // which writes out the journal
		must(t, err)
	}
	logs, _ := fs.Glob(os.DirFS(dir), "state/*/*.log")
	if len(logs) < 3 {
		t.Fatalf("it has the logs %v", logs)
	}
	for _, log := range logs {
		killed, aside := testkit.CopyDir(t, dir), filepath.Join(t.TempDir(), "aside")
		must(t, os.Rename(filepath.Join(killed, log), aside))
		if _, err := engine.Check(t.Context(), killed); err == nil {
			t.Errorf("without %s, Check passes", log)
		}
		for range 2 {
			if store, err := engine.Open(killed, engine.Options{}); err == nil {
				t.Errorf("without %s, it opens", log)
				must(t, store.Close())
			}
		}
		must(t, os.Rename(aside, filepath.Join(killed, log)))
		mended := open(t, killed, engine.Options{})
		for i := range keys {
			do(t, mended, api.Mark{Key: fmt.Sprint(i)}, api.Replay)
		}
	}
}

func TestAMissingMarkerIsNamed(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	store := open(t, dir, engine.Options{})
	do(t, store, api.Mark{Key: "k"}, api.Claimed)
	must(t, store.Close())
	markers, _ := fs.Glob(os.DirFS(dir), "state/*/marker.*")
	if len(markers) != 2 {
		t.Fatalf("it has the markers %v", markers)
	}
	for _, marker := range markers {
		damaged := testkit.CopyDir(t, dir)
		must(t, os.Remove(filepath.Join(damaged, marker)))
		_, err := engine.Open(damaged, engine.Options{})
		wantError(t, err, "marker.* files is missing")
	}
}
