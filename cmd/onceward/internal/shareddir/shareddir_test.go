package shareddir

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func open(t *testing.T, dir string) *api.Store {
	t.Helper()
	store, err := Open(t.Context(), dir, engine.Options{Timeout: testkit.Timeout})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func wantMark(t *testing.T, store *api.Store, key string, want api.Outcome) {
	t.Helper()
	if answer, err := store.Mark(t.Context(), api.Mark{Key: key}); answer.Outcome != want {
		t.Fatalf("%s: got %s, %v; want %s", key, answer.Outcome, err, want)
	}
}

func TestAnotherTakesOverWhenTheOwnerLeaves(t *testing.T) {
	t.Parallel()
	for _, dir := range []string{t.TempDir(), filepath.Join(t.TempDir(), strings.Repeat("long", 50))} {
		first, second, third := open(t, dir), open(t, dir), open(t, dir)
		wantMark(t, second, "a", api.Claimed)
		wantMark(t, first, "a", api.Replay)
		if info, err := os.Stat(filepath.Join(dir, folderName)); err != nil || info.Mode().Perm() != 0o700 {
			t.Errorf("the socket's folder is %v, %v", info, err)
		}

		held, _ := first.Claim(t.Context(), api.Claim{Key: "b", Lease: time.Hour})
		waited := make(chan api.State)
		go func() {
			answer, _ := third.Lookup(t.Context(), api.Lookup{Key: "b", Wait: api.MaxWait})
			waited <- answer.Record.State
		}()
		_ = first.Close()
		if answer, err := second.Commit(t.Context(), api.Commit{Key: "b", Token: held.Record.Token}); answer.Outcome != api.OK || <-waited != api.StateCommitted {
			t.Errorf("got %s, %v", answer.Outcome, err)
		}
		_ = second.Close()
		if page, err := third.List(t.Context(), api.List{}); len(page.Records) != 2 {
			t.Errorf("got %v, %v", page, err)
		}
	}
}

func TestEachKeyIsGrantedOnceWhileOwnersComeAndGo(t *testing.T) {
	t.Parallel()
	const keys = 10
	dir := filepath.Join(t.TempDir(), "new")
	var grants [keys]atomic.Int64
	var users sync.WaitGroup
	for range 8 {
		users.Go(func() {
			for key := range keys {
				store, err := Open(t.Context(), dir, engine.Options{Timeout: testkit.Timeout})
				if err != nil {
					t.Error(err)
					return
				}
				answer, err := store.Mark(t.Context(), api.Mark{Key: fmt.Sprint(key)})
				if answer.Outcome == api.Claimed {
					grants[key].Add(1)
				}
				if closing := store.Close(); err != nil || closing != nil {
					t.Error(err, closing)
				}
			}
		})
	}
	users.Wait()
	for key := range grants {
		if n := grants[key].Load(); n != 1 {
			t.Errorf("%d was granted %d times", key, n)
		}
	}
}

func TestAStoreThatIsGoneIsNotTakenForAnEmptyOne(t *testing.T) {
	t.Parallel()
	for _, replaced := range []bool{false, true} {
		dir := filepath.Join(t.TempDir(), "store")
		owner, guest := open(t, dir), open(t, dir)
		wantMark(t, guest, "k", api.Claimed)
		_ = owner.Close()
		if err := os.RemoveAll(dir); err != nil {
			t.Fatal(err)
		}
		if replaced {
			_ = open(t, dir).Close()
		}
		if _, err := guest.Mark(t.Context(), api.Mark{Key: "k"}); err == nil || !strings.Contains(err.Error(), "the store in") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAnOwnerThatDoesNotShareIsNamed(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	embedded, err := engine.Open(dir, engine.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer embedded.Close()
	if _, err := Open(t.Context(), dir, engine.Options{Timeout: time.Second}); err == nil || !strings.Contains(err.Error(), fmt.Sprint("in use by process ", os.Getpid())) {
		t.Errorf("got %v", err)
	}
}
