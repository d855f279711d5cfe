package engine_test

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/disk/datadir"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestMain(m *testing.M) {
	testkit.KeepFilesInMemory()
	testkit.Main(m)
}

func open(t *testing.T, dir string, opts engine.Options) *api.Store {
	t.Helper()
	opts.Timeout = cmp.Or(opts.Timeout, testkit.Timeout) // The default is too short for a busy machine.
	store, err := engine.Open(dir, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func do(t *testing.T, store *api.Store, op api.Op, want api.Outcome) api.Answer {
	t.Helper()
	answer, err := store.Do(t.Context(), op)
	if err != nil || answer.Outcome != want {
		t.Fatalf("%T: got %q, %v; want %s", op, answer.Outcome, err, want)
	}
	return answer
}

func wantRefused(t *testing.T, dir, remedy string) {
	t.Helper()
	store, err := engine.Open(dir, engine.Options{})
	if err == nil {
		_ = store.Close()
	}
	if err == nil || !strings.Contains(err.Error(), remedy) {
		t.Fatalf("Open: got %v, want an error with %q", err, remedy)
	}
}

func TestADirectoryOpensOnceAtATime(t *testing.T) {
	t.Parallel()
	dir, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(dir, link))
	first := open(t, dir, engine.Options{})
	for _, path := range []string{dir, link} {
		wantRefused(t, path, fmt.Sprintf("in use by process %d; stop it", os.Getpid()))
	}
	do(t, first, api.Mark{Key: "k"}, api.Claimed)
	must(t, first.Close())
	do(t, open(t, link, engine.Options{}), api.Mark{Key: "k"}, api.Replay)
}

// None of these may open as an empty store, which would grant every key again.
func TestAnUnusableDirectoryIsRefused(t *testing.T) {
	t.Parallel()
	edit := func(from, to string) func(string) error {
		return func(dir string) error {
			path := filepath.Join(dir, "onceward.json")
			data, err := os.ReadFile(path)
			return errors.Join(err, os.WriteFile(path, []byte(strings.Replace(string(data), from, to, 1)), 0o600))
		}
	}
	asNode := func(dir string) error {
		d, err := datadir.Existing(dir)
		if err != nil {
			return err
		}
		return errors.Join(d.Reset(datadir.Cluster), d.Close())
	}
	remove := func(pattern string) func(string) error {
		return func(dir string) error {
			paths, err := filepath.Glob(filepath.Join(dir, pattern))
			for _, path := range paths {
				err = errors.Join(err, os.RemoveAll(path))
			}
			return err
		}
	}
	for name, c := range map[string]struct {
		spoil  func(dir string) error
		remedy string
	}{
		"newer format":     {edit(`"format": 2`, `"format": 3, "mode": {}`), "use a newer onceward"},
		"another mode":     {asNode, "belongs to a node of a cluster"},
		"no cluster id":    {edit("cluster_id", "cluster_ie"), "is damaged"},
		"damaged identity": {edit("{", ""), "is damaged"},
		"damaged clock":    {func(dir string) error { return os.WriteFile(filepath.Join(dir, "clock.json"), nil, 0o600) }, "is damaged"},
		"no identity":      {remove("onceward.json"), "is not a onceward data directory"},
		"no state":         {remove("state"), "open the state"},
		"no marker":        {remove("state/marker.*"), "is missing"},
		"no log":           {remove("state/db-*/*.log"), "put them back"},
		"no database":      {remove("state/db-*"), "open the state"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			must(t, open(t, dir, engine.Options{}).Close())
			must(t, c.spoil(dir))
			wantRefused(t, dir, c.remedy)
			wantRefused(t, dir, c.remedy) // the first refusal left it unlocked, and no more usable
		})
	}
}

func TestSomebodyElsesDirectoryIsLeftAlone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	file := filepath.Join(dir, "thesis.tex")
	must(t, os.WriteFile(file, nil, 0o600))
	wantRefused(t, dir, "use an empty or new directory")
	wantRefused(t, file, "not a directory")
	wantRefused(t, "", "no data directory")
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("the directory now holds %v", entries)
	}
}

func TestCloseEndsEveryCallAndGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	store := open(t, t.TempDir(), engine.Options{})
	do(t, store, api.Claim{Key: "held", Lease: time.Hour}, api.Claimed)

	calls := []func(n int) error{
		func(n int) error { _, err := store.Mark(t.Context(), api.Mark{Key: fmt.Sprint(n)}); return err },
		func(int) error { _, err := store.Lookup(t.Context(), api.Lookup{Key: "held"}); return err },
		func(int) error {
			_, err := store.Lookup(t.Context(), api.Lookup{Key: "held", Wait: api.MaxWait})
			return err
		},
		func(int) error { _, err := store.List(t.Context(), api.List{}); return err },
	}
	var callers sync.WaitGroup
	for i := range 32 {
		callers.Go(func() {
			var err error
			for n := 0; err == nil; n++ {
				err = calls[i%len(calls)](n)
			}
			if e, ok := errors.AsType[*api.Error](err); !ok || e.Code != api.Unavailable || e.Applied != api.AppliedNo {
				t.Errorf("got %v, want unavailable and not applied", err)
			}
		})
	}
	for n := range 20 { // lets the callers get going
		do(t, store, api.Mark{Key: fmt.Sprint("own", n)}, api.Claimed)
	}
	must(t, store.Close())
	must(t, store.Close())
	callers.Wait()
}

func TestNoSecondStoreIsMadeUnderAnotherSpellingOfAPath(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, dir := range []string{"data\r", "data ", `"data"`, "data\r/store", "$HOME/data", "~/data", "data # for jobs"} {
		wantRefused(t, dir, "correct the path")
	}
	if made, _ := os.ReadDir("."); len(made) > 0 {
		t.Errorf("it made %v", made)
	}
	must(t, os.Mkdir("made\r", 0o700))
	wantRefused(t, "made\r", "carriage return")

	// A store that has such a name already still opens, and is not left behind.
	first := open(t, "data/store", engine.Options{})
	do(t, first, api.Mark{Key: "k"}, api.Claimed)
	must(t, first.Close())
	must(t, os.Rename("data", "data\r"))
	wantRefused(t, "data/store", `there is one in "data\r/store"`)
	do(t, open(t, "data\r/store", engine.Options{}), api.Mark{Key: "k"}, api.Replay)
}

func TestADirectoryThatExistedIsMadePrivate(t *testing.T) {
	t.Parallel()
	// A sticky directory, such as /tmp, is not the store's to close.
	for before, want := range map[os.FileMode]os.FileMode{0o755: 0o700, 0o777 | os.ModeSticky: 0o777} {
		dir := t.TempDir()
		must(t, os.Chmod(dir, before))
		open(t, dir, engine.Options{})
		for path, want := range map[string]os.FileMode{dir: want, filepath.Join(dir, datadir.StateDir): 0o700} {
			info, err := os.Stat(path)
			must(t, err)
			if got := info.Mode().Perm(); got != want {
				t.Errorf("%s, in a directory that was %s: got %s, want %s", path, before, got, want)
			}
		}
	}
}
