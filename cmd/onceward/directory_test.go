package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/onceward/onceward/internal/testing/testkit"
)

const saysNew = "is new and empty"

// withoutNotice returns what a command printed, less the line that says that its store is new.
func withoutNotice(output string) string {
	if first, rest, _ := strings.Cut(output, "\n"); strings.Contains(first, saysNew) {
		return rest
	}
	return output
}

// newUser returns a shell with its own home directory, and the path at which serve keeps that
// user's store.
func newUser(t *testing.T) (_ shell, store string) {
	home := t.TempDir()
	store = filepath.Join(home, ".local/state/onceward")
	if runtime.GOOS == "darwin" {
		store = filepath.Join(home, "Library/Application Support/onceward")
	}
	return newShell(t).with("HOME="+home, "XDG_STATE_HOME=", "SUDO_USER="), store
}

// elsewhere is the same shell in another working directory.
func (s shell) elsewhere() shell {
	s.dir = s.t.TempDir()
	return s
}

// serve starts a server, and waits until it listens or has refused to.
func (s shell) serve(args ...string) (_ *testkit.Process, addr string) {
	s.t.Helper()
	addr = testkit.Addresses(s.t, 1)[0]
	return s.start("is listening", append([]string{"serve", "--listen", addr}, args...)...), addr
}

// start runs onceward, and waits until it has printed ready or an error.
func (s shell) start(ready string, args ...string) *testkit.Process {
	s.t.Helper()
	command := append([]string{"-c", `cd "$0" && exec env "$@"`, s.dir}, s.env...)
	command = append(command, binary)
	p := testkit.Start(s.t, "sh", append(command, args...)...)
	testkit.Eventually(s.t, "it starts or refuses", func() bool {
		return strings.Contains(p.Output(), ready) || strings.Contains(p.Output(), "onceward: ")
	})
	return p
}

// marks starts a server, marks a key there, stops the server and returns what it printed.
func (s shell) marks(code int, args ...string) string {
	s.t.Helper()
	p, addr := s.serve(args...)
	if !strings.Contains(p.Output(), "is listening") {
		s.t.Fatalf("%q %q: it has refused to start", s.env, args)
	}
	newShell(s.t).want(code, "", "mark", "k", "--addr", addr, "--timeout", "1m")
	p.Stop(syscall.SIGTERM)
	return p.Output()
}

func (s shell) refusesToServe(text string, args ...string) {
	s.t.Helper()
	p, _ := s.serve(args...)
	if strings.Contains(p.Output(), "is listening") || p.Wait() != 1 || !strings.Contains(p.Output(), text) {
		s.t.Errorf("%q %q: printed %q; want a refusal with %q", s.env, args, p.Output(), text)
	}
	p.Stop(os.Kill)
}

func idIn(t *testing.T, output string) string {
	t.Helper()
	match := regexp.MustCompile(`cluster[= ]([0-9a-f]{16})`).FindStringSubmatch(output)
	if match == nil {
		t.Fatalf("there is no id in %q", output)
	}
	return match[1]
}

func TestServeFindsItsStoreFromAnyWorkingDirectory(t *testing.T) {
	t.Parallel()
	s, store := newUser(t)
	if out := s.marks(0); !strings.Contains(out, saysNew) || !strings.Contains(out, "with its data in "+store) {
		t.Errorf("the first start printed %q", out)
	}
	if out := s.elsewhere().marks(10); strings.Contains(out, saysNew) {
		t.Errorf("the second start printed %q", out)
	}
	s.with("XDG_STATE_HOME=relative").marks(10)
	s.wantFiles()

	s, _ = newUser(t)
	s.with("HOME=", "XDG_STATE_HOME="+s.path("state")).marks(0)
	s.want(0, "committed", "lookup", "k", "--data", "state/onceward")
}

func TestServeOrphansNoStore(t *testing.T) {
	t.Parallel()
	s, store := newUser(t)
	s.want(0, "", "mark", "k", "--data", "onceward-data")
	s.refusesToServe("or move it to " + store)
	if _, err := os.Stat(store); err == nil {
		t.Error("it has made a directory")
	}
	s.marks(10, "--data", "onceward-data")

	// A start from elsewhere could not see that store, and has made a second.
	s.elsewhere().marks(0)
	s.refusesToServe("give --data with the one that you mean")

	// A shell's profile may set a variable that cron does not.
	s.elsewhere().with("XDG_STATE_HOME=" + t.TempDir()).refusesToServe("there is a store in " + store)

	linked := s.elsewhere()
	if err := os.Symlink(store, linked.path("onceward-data")); err != nil {
		t.Fatal(err)
	}
	linked.marks(10)
}

func TestServePassesOverOnlyWhatCannotBeAStore(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ setup, refusal string }{
		"empty directory":  {`mkdir -p onceward-data/lost+found`, ""},
		"dangling link":    {`ln -s volume/store onceward-data`, "volume is mounted"},
		"lost identity":    {`mkdir -p onceward-data/state`, "no onceward.json"},
		"file":             {`touch onceward-data`, "not a directory"},
		"I/O error":        {`ln -s onceward-data onceward-data`, "symbolic links"},
		"dangling default": {`mkdir -p "${0%/*}" && ln -s volume/store "$0"`, "volume is mounted"},
		"dangling parent":  {`mkdir -p "${0%/*/*}" && ln -s volume/state "${0%/*}"`, "volume is mounted"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, store := newUser(t)
			setup := exec.CommandContext(t.Context(), "sh", "-c", c.setup, store)
			setup.Dir = s.dir
			if err := setup.Run(); err != nil {
				t.Fatal(err)
			}
			if c.refusal == "" {
				s.marks(0)
				return
			}
			s.refusesToServe(c.refusal)
			s.with("XDG_STATE_HOME=" + t.TempDir()).refusesToServe(c.refusal)
		})
	}
}

// If its target exists, mv puts a directory inside it.
func TestServeRefusesADefaultDirectoryWithAStoreInside(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"onceward-data", "onceward"} {
		s, store := newUser(t)
		nested := filepath.Join(store, name)
		s.want(0, "", "mark", "another", "--data", store)
		s.want(0, "", "mark", "k", "--data", nested)
		s.refusesToServe("there is a store in " + nested)
		s.marks(10, "--data", nested)
	}
}

func TestDevMakesNoStoreAtARelativeVariable(t *testing.T) {
	s, _ := newUser(t)
	dev := func(s shell, want string, args ...string) {
		t.Helper()
		p := s.start("Three nodes are ready", append([]string{"dev", "--listen", "127.0.0.1:0", "--log-level", "error"}, args...)...)
		p.Stop(syscall.SIGTERM)
		if !strings.Contains(p.Output(), want) {
			t.Errorf("%q: printed %q; want %q", args, p.Output(), want)
		}
	}
	dev(s.with("ONCEWARD_DATA=store"), "make ONCEWARD_DATA an absolute path")
	s.wantFiles()
	dev(s, saysNew, "--data", "store")
	dev(s.with("ONCEWARD_DATA=store"), "Three nodes are ready")
}

func TestAQuietLogDoesNotHideThatAStoreIsNew(t *testing.T) {
	t.Parallel()
	for _, mode := range [][]string{nil, {"--name", "n1", "--peers", "n1=" + testkit.Addresses(t, 1)[0]}} {
		s, _ := newUser(t)
		args := append([]string{"--data", "store", "--log-level", "error"}, mode...)
		first, rest, _ := strings.Cut(s.marks(0, args...), "\n")
		if !strings.HasPrefix(first, "onceward is listening on ") || !strings.HasSuffix(first, "data in store") || !strings.Contains(rest, saysNew) {
			t.Errorf("the first start printed %q and then %q", first, rest)
		}
		if out := s.marks(10, args...); strings.Contains(out, saysNew) {
			t.Errorf("the second start printed %q", out)
		}
	}
	s := newShell(t)
	s.want(0, saysNew, "mcp", "--data", s.path("store"), "--log-level", "error", "--namespace", "tools", "--", "true")
}

func TestServeMakesNoStoreWhereItsNextStartMayNotLook(t *testing.T) {
	t.Parallel()
	s, store := newUser(t)
	s.with("HOME=").refusesToServe("no home directory")
	s.with("HOME=relative").refusesToServe("no home directory")
	s.with("SUDO_USER=alice").refusesToServe("under sudo")
	s.with("ONCEWARD_DATA=store").refusesToServe("make ONCEWARD_DATA an absolute path")
	s.want(2, "--data: must not be empty", "serve", "--data", "", "--listen", testkit.Addresses(t, 1)[0])
	s.wantFiles()
	if _, err := os.Stat(store); err == nil {
		t.Error("it has made a directory")
	}
	s.with("HOME=", "SUDO_USER=alice").marks(0, "--data", "store")
	s.with("ONCEWARD_DATA=store").marks(10)
}

func TestNodesOfOneMachineDoNotShareTheDefaultDirectory(t *testing.T) {
	t.Parallel()
	s, _ := newUser(t)
	addrs := testkit.Addresses(t, 2)
	s.marks(0, "--name", "n1", "--peers", "n1="+addrs[0])
	s.elsewhere().refusesToServe("a directory of its own", "--name", "n2", "--peers", "n1="+addrs[0]+",n2="+addrs[1])
	s.elsewhere().refusesToServe("belongs to a node of a cluster")
}

func TestServeWithClusterTakesOnlyThatStore(t *testing.T) {
	t.Parallel()
	addrs := testkit.Addresses(t, 2)
	for name, mode := range map[string][]string{"standalone": nil, "node": {"--name", "n1", "--peers", "n1=" + addrs[0]}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, _ := newUser(t)
			in := func(dir string, more ...string) []string { return append(append(more, "--data", dir), mode...) }
			id := idIn(t, s.marks(0, in("ours")...))
			s.marks(0, in("other")...)
			s.marks(10, in("ours", "--cluster", id)...)

			unjoined, _ := s.serve("--data", "unjoined", "--name", "n1", "--peers", "n1="+addrs[0]+",n2="+addrs[1])
			unjoined.Stop(syscall.SIGTERM)
			volume := newShell(t)
			for dir, text := range map[string]string{
				"missing": "there is no store in", volume.dir: "there is no store in", "unjoined": "there is no store in", "other": "not " + id,
			} {
				s.refusesToServe(text, in(dir, "--cluster", id)...)
				s.with("ONCEWARD_CLUSTER="+id).refusesToServe(text, in(dir)...)
			}
			s.wantFiles("other", "ours", "unjoined")
			volume.wantFiles()
		})
	}
}

func TestARestoredStoreIsNotNewAndHasAnIDOfItsOwn(t *testing.T) {
	t.Parallel()
	s, _ := newUser(t)
	old := idIn(t, s.want(0, "", "mark", "k", "--data", "old"))
	s.want(0, "", "backup", "file", "--data", "old")
	s.want(0, "", "restore", "file", "--data", "restored")
	s.refusesToServe("not "+old, "--data", "restored", "--cluster", old)
	out := s.marks(10, "--data", "restored")
	if strings.Contains(out, saysNew) {
		t.Errorf("it printed %q", out)
	}
	s.marks(10, "--data", "restored", "--cluster", idIn(t, out))
	s.refusesToServe("gets a new id", "--data", "restored", "--cluster", idIn(t, out), "--name", "n1", "--peers", "n1="+testkit.Addresses(t, 1)[0])
}

func TestACommandThatCreatesAStoreSaysSoOnStandardError(t *testing.T) {
	t.Parallel()
	for name, args := range map[string][]string{
		"claim": {"k", "--field", "token"},
		"mark":  {"k", "--json"},
		"run":   {"--key", "k", "--ttl", "1h", "--", "true"},
		"mcp":   {"--namespace", "tools", "--", "true"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShell(t)
			args := append([]string{name, "--data", s.path("store")}, args...)
			var stdout, stderr strings.Builder
			cmd := exec.CommandContext(t.Context(), binary, args...)
			cmd.Stdout, cmd.Stderr = &stdout, &stderr
			if err := cmd.Run(); err != nil || strings.Contains(stdout.String(), saysNew) || !strings.Contains(stderr.String(), saysNew) {
				t.Fatalf("it printed %q and %q: %v", &stdout, &stderr, err)
			}
			if out := s.want(0, "", "mark", "another", "--data", "store", "--cluster", idIn(t, stderr.String())); strings.Contains(out, saysNew) {
				t.Errorf("the next command printed %q", out)
			}
		})
	}
}
