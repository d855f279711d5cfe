package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestASignalStopsTheWholeJob(t *testing.T) {
	t.Parallel()
	for _, terminal := range []bool{false, true} {
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP} {
			t.Run(fmt.Sprintf("%s, terminal %t", signal, terminal), func(t *testing.T) {
				t.Parallel()
				// The children are an orphan, one in the group that timeout makes, one in a session of its own, and a plain one.
				r := newJobFixture(t, `echo $PPID >run; (env -i sh child a &); timeout 600 sh child b & setsid sh child d & sh child c; echo effect >>ledger`)
				// The caller shares onceward's group, and must not be signalled.
				caller := r.command(append([]string{"sh", "-c", `"$@"; echo $? >status; read line <gate`, "caller"}, r.args()...)...)
				if terminal {
					r.inTerminal(caller)
				}
				r.start(caller)
				children := []int{r.pid("a"), r.pid("b"), r.pid("c"), r.pid("d")}
				r.check(syscall.Kill(children[2], syscall.SIGSTOP))
				t.Cleanup(func() {
					if t.Failed() { // It may still be suspended, and so never see the gate open.
						_ = syscall.Kill(children[2], syscall.SIGCONT)
					}
				})
				r.check(syscall.Kill(r.pid("run"), signal))
				for _, pid := range children {
					r.await(pid, "Z")
				}
				if status := r.pid("status"); status != 212 {
					t.Errorf("it exited with %d", status)
				}
				r.run(212)
				r.wantEffects(0)
			})
		}
	}
}

func TestAnIgnoredHangupStaysIgnored(t *testing.T) {
	t.Parallel()
	r := newJobFixture(t, `sh child a`)
	run := r.start(r.command(append([]string{"nohup"}, r.args()...)...))
	r.check(syscall.Kill(r.pid("a"), syscall.SIGHUP))
	r.check(run.Process.Signal(syscall.SIGHUP))
	r.wantEffects(1, r.pid("a"))
	r.wait(run, 0)
}

func TestAHangupStopsAServerInGoodOrder(t *testing.T) {
	t.Parallel()
	addr := testkit.Addresses(t, 1)[0]
	server := testkit.Start(t, binary, "serve", "--listen", addr, "--data", t.TempDir())
	finish(t, 0, "lookup", "k", "--addr", addr, "--timeout", "1m")
	if code := server.Stop(syscall.SIGHUP); code != 0 {
		t.Errorf("it exited with %d", code)
	}
}

func TestAJobCanPromptAndBeSuspended(t *testing.T) {
	t.Parallel()
	r := newJobFixture(t, `echo $PPID >run; echo $$ >shell; read answer </dev/tty; echo "$answer"`)
	keyboard := r.interactiveShell("| tee answer")
	run, shell := r.pid("run"), r.pid("shell")
	fmt.Fprintf(keyboard, "\x1a") // Ctrl-Z
	r.await(run, "T")
	r.await(shell, "T")
	fmt.Fprintln(keyboard, "fg")
	r.await(shell, "S")
	fmt.Fprintln(keyboard, "yes")
	testkit.Eventually(t, "the answer is printed", func() bool { return r.read("answer") == "yes\n" })
	r.await(run, "Z") // Otherwise it could still be writing to its store when the test removes that.
	if replay := r.run(0); replay != "yes\n" {
		t.Errorf("the replay is %q", replay)
	}
}

func TestCtrlCStopsTheWholeJobThoughItsShellExitsWell(t *testing.T) {
	t.Parallel()
	// A shell's background child ignores SIGINT.
	r := newJobFixture(t, `echo $PPID >run; trap 'exit 0' INT; sh child a & wait`)
	keyboard := r.interactiveShell("")
	child := r.pid("a")
	fmt.Fprintf(keyboard, "\x03")
	r.await(child, "Z")
	r.await(r.pid("run"), "Z")
	r.run(212)
	r.wantEffects(0)
}

func TestAJobIsNotCutOffWhenOncewardDies(t *testing.T) {
	t.Parallel()
	for name, kill := range map[string]func(pid int) error{
		"SIGKILL":               func(pid int) error { return syscall.Kill(pid, syscall.SIGKILL) },
		"SIGKILL for its group": func(pid int) error { return syscall.Kill(-pid, syscall.SIGKILL) },
		"a second SIGTERM":      func(pid int) error { return syscall.Kill(pid, syscall.SIGTERM) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newJobFixture(t, `trap '' TERM; sh child a`)
			run := r.start(r.command(r.args()...))
			child := r.pid("a")
			testkit.Eventually(t, "onceward is dead", func() bool {
				_ = kill(run.Process.Pid)
				proc, _ := procfs.NewProc(run.Process.Pid)
				stat, _ := proc.Stat()
				return stat.State == "Z"
			})
			r.wait(run, -1)
			r.wantEffects(1, child)
		})
	}
}

func TestAJobIsDoneWhenItsScriptExits(t *testing.T) {
	t.Parallel()
	r := newJobFixture(t, `sh child a 7>&- & seq 20000`)
	// The caller also waits for the end of descriptor 7, which the child has closed.
	run := r.start(r.command(append([]string{"sh", "-c", `exec "$@" 7>&1`, "caller"}, r.args()...)...))
	first, child := r.wait(run, 0), r.pid("a")
	if !strings.HasSuffix(first, "\n20000\n") || r.run(0) != first {
		t.Errorf("it printed %d bytes, or the replay differs", len(first))
	}
	// The child prints after onceward has gone. Once it has ended, so does its reader.
	output, err := os.Readlink(fmt.Sprintf("/proc/%d/fd/1", child))
	r.check(err)
	r.wantEffects(1, child)
	testkit.Eventually(t, "nothing holds the job's output", func() bool {
		all, _ := procfs.AllProcs()
		for _, proc := range all {
			if open, _ := proc.FileDescriptorTargets(); strings.Contains(strings.Join(open, " "), output) {
				return false
			}
		}
		return true
	})
}

func TestAStatusReleasesTheKeyOnlyIfNoChildLives(t *testing.T) {
	t.Parallel()
	r := newJobFixture(t, `setsid env -i sh child a >/dev/null 2>&1 & exit 75`)
	if said := r.run(212, "--release-on", "75"); !strings.Contains(said, fmt.Sprintf("pid %d ", r.pid("a"))) {
		t.Errorf("it said %s", said)
	}
	r.run(212, "--release-on", "75")
	r.wantEffects(1, r.pid("a"))
}

func TestDidNotRunIsRefusedWhileAProcessOfTheJobLives(t *testing.T) {
	t.Parallel()
	const hidden = `setsid env -i sh child a >/dev/null 2>&1 &`
	for name, script := range map[string]string{
		"the job itself":       `sh child a`,
		"an orphan":            `sh child a &`,
		"a daemon":             hidden,
		"a nested job's child": binary + ` run --data inner --key inner --ttl 1h -- sh -c '` + hidden + `'`,
		"a child as of sudo":   `env -i bash -c 'ulimit -x unlimited; exec sh child a'; true`,
		"on a server":          hidden,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newJobFixture(t, "echo $$ >shell\n"+script)
			if name == "on a server" {
				r.store = []string{"--addr", testkit.Addresses(t, 1)[0]}
				testkit.Start(t, binary, "serve", "--listen", r.store[1], "--data", t.TempDir())
			}
			detached := strings.Contains(script, "&")
			if detached { // The shell ends too, and takes onceward with it.
				r.check(os.WriteFile(r.path("job"), []byte(r.read("job")+"\nkill -9 $PPID"), 0o600))
			}
			run := r.start(r.command(r.args("--lease", "1s", "--note", "my own note")...))
			child, shell := r.pid("a"), r.pid("shell")
			if detached {
				r.await(shell, "Z")
			} else {
				r.check(run.Process.Kill())
			}
			r.wait(run, -1)
			token := r.awaitDoubt()
			r.check(os.WriteFile(r.path("doubts"), []byte(r.onStore(0, "list", "--json")), 0o600))
			for _, args := range [][]string{{"k", "--token", token}, {"k", "--token", token, "--dry-run"}, {"--file", r.path("doubts")}} {
				if said := r.onStore(14, append([]string{"resolve", "--did-not-run"}, args...)...); !strings.Contains(said, fmt.Sprintf("pid %d (sh)", child)) {
					t.Errorf("%v said %s", args, said)
				}
			}
			r.onStore(1, "release", "k", "--token", token)
			r.onStore(0, "resolve", "k", "--token", token, "--ran", "--dry-run")
			r.run(212)
			r.wantEffects(1, child, shell)
			r.onStore(0, "resolve", "k", "--token", token, "--did-not-run")
		})
	}
}

// The first release gave a job only its grant's variables.
func TestDidNotRunIsRefusedForAJobOfTheFirstReleaseUntilItIsAZombie(t *testing.T) {
	t.Parallel()
	r := newJobFixture(t, "")
	r.onStore(0, "claim", "k", "--lease", "1ms")
	token := r.awaitDoubt()
	const downstreamKey = "ONCEWARD_DOWNSTREAM_KEY=d5caa86c4a921361dd83134ed2f5998b"
	child := r.start(r.command("env", downstreamKey, "ONCEWARD_GRANT_TOKEN="+token, "sh", "child", "a"))
	r.start(r.command("env", downstreamKey, "ONCEWARD_GRANT_TOKEN=1", "sh", "child", "another-grant"))
	r.pid("a")
	r.pid("another-grant")
	r.onStore(14, "resolve", "k", "--token", token, "--did-not-run")
	r.check(child.Process.Kill())
	r.await(child.Process.Pid, "Z")
	r.onStore(0, "resolve", "k", "--token", token, "--did-not-run")
}

func TestLongOutputStreamsInBoundedMemory(t *testing.T) {
	t.Parallel()
	r := newJobFixture(t, `head -c 400000000 /dev/zero; grep VmHWM /proc/$PPID/status >&2`)
	var peak bytes.Buffer
	run := r.command(append([]string{plainBinary(t)}, r.args()[1:]...)...)
	run.Stdout, run.Stderr = io.Discard, &peak
	r.wait(r.start(run), 0)
	var kB int
	if _, err := fmt.Sscanf(withoutNotice(peak.String()), "VmHWM: %d", &kB); err != nil || kB > 200<<10 {
		t.Errorf("onceward's peak memory: %s", &peak)
	}
}

func TestAKeyIsNotReopenedWhileAChildOfItsJobIsAlive(t *testing.T) {
	t.Parallel()
	r := newJobFixture(t, `sh child a >/dev/null 2>&1 & exit 1`)
	r.run(1)
	child := r.pid("a")
	token := strings.TrimSpace(r.onStore(0, "lookup", "k", "--field", "token"))
	r.onStore(1, "reopen", "k", "--token", token, "--note", "it failed")
	r.wantEffects(1, child)
	r.onStore(0, "reopen", "k", "--token", token, "--note", "once more")
}
