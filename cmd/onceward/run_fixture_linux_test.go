package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/prometheus/procfs"

	"github.com/onceward/onceward/internal/testing/testkit"
)

// childScript stands for the part of a job that has the effect. It writes its pid
// to the file that $1 names, waits at the gate, prints more than a pipe holds on
// both streams, and only then adds to the ledger.
const childScript = `exec <gate; echo $$ >"$1"; read line; seq 50000 && seq 50000 >&2 && echo effect >>ledger`

// jobFixture is a working directory in which `onceward run` runs a shell script.
type jobFixture struct {
	t     *testing.T
	dir   string
	store []string // the flags that name the store
	gate  *os.File // a named pipe; closing it lets every child go on
}

func newJobFixture(t *testing.T, script string) *jobFixture {
	r := &jobFixture{t: t, dir: t.TempDir()}
	r.store = []string{"--data", r.path("store")}
	r.check(os.WriteFile(r.path("job"), []byte(script), 0o600))
	r.check(os.WriteFile(r.path("child"), []byte(childScript), 0o600))
	r.check(syscall.Mkfifo(r.path("gate"), 0o600))
	r.gate = r.open(r.path("gate"))
	return r
}

func (r *jobFixture) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *jobFixture) open(path string) *os.File {
	file, err := os.OpenFile(path, os.O_RDWR|syscall.O_NOCTTY, 0)
	r.check(err)
	r.t.Cleanup(func() { _ = file.Close() })
	return file
}

func (r *jobFixture) path(name string) string { return filepath.Join(r.dir, name) }

func (r *jobFixture) read(name string) string {
	data, _ := os.ReadFile(r.path(name))
	return string(data)
}

// args returns the command line that runs the job.
func (r *jobFixture) args(flags ...string) []string {
	args := append([]string{binary, "run", "--key", "k", "--ttl", "1h", "--timeout", "1m", "--wait", "1m"}, r.store...)
	return append(append(args, flags...), "--", "sh", "job")
}

// command returns a command in a new session, which has no terminal, as under cron.
func (r *jobFixture) command(args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.SysProcAttr = r.dir, &syscall.SysProcAttr{Setsid: true}
	return cmd
}

// start starts cmd. Unless it has a terminal, its output is read through a pipe.
func (r *jobFixture) start(cmd *exec.Cmd) *exec.Cmd {
	if cmd.Stdout == nil {
		cmd.Stdout = new(bytes.Buffer)
		cmd.Stderr = cmd.Stdout
	}
	r.check(cmd.Start())
	r.t.Cleanup(func() { _ = cmd.Process.Kill() })
	return cmd
}

// wait waits for cmd to exit with want and for the end of its output, and returns that.
func (r *jobFixture) wait(cmd *exec.Cmd, want int) string {
	r.t.Helper()
	done := make(chan struct{})
	go func() { _ = cmd.Wait(); close(done) }()
	select {
	case <-done:
	case <-time.After(testkit.Timeout):
		r.t.Fatalf("%v has not ended, or its output is still open", cmd.Args)
	}
	if cmd.ProcessState.ExitCode() != want {
		r.t.Fatalf("%v ended with %s, want %d; it printed %.2000v", cmd.Args, cmd.ProcessState, want, cmd.Stdout)
	}
	return withoutNotice(fmt.Sprint(cmd.Stdout))
}

// run runs the job to its end.
func (r *jobFixture) run(want int, flags ...string) string {
	r.t.Helper()
	return r.wait(r.start(r.command(r.args(flags...)...)), want)
}

// pid waits until the named file has a pid in it.
func (r *jobFixture) pid(name string) (pid int) {
	r.t.Helper()
	testkit.Eventually(r.t, name+" has started", func() bool {
		pid, _ = strconv.Atoi(strings.TrimSpace(r.read(name)))
		return pid != 0
	})
	return pid
}

// await waits until a process is in one of these states: T is suspended, S is
// asleep, and Z has ended, whether or not its parent has noticed.
func (r *jobFixture) await(pid int, states string) {
	r.t.Helper()
	testkit.Eventually(r.t, fmt.Sprintf("process %d is in state %s", pid, states), func() bool {
		proc, _ := procfs.NewProc(pid)
		stat, err := proc.Stat()
		if err != nil {
			stat.State = "Z"
		}
		return strings.Contains(states, stat.State)
	})
}

// wantEffects opens the gate, waits for the children to end, and counts the ledger.
func (r *jobFixture) wantEffects(want int, children ...int) {
	r.t.Helper()
	_ = r.gate.Close()
	for _, pid := range children {
		r.await(pid, "Z")
	}
	if got := strings.Count(r.read("ledger"), "effect"); got != want {
		r.t.Errorf("there were %d effects, want %d", got, want)
	}
}

// inTerminal gives cmd a new controlling terminal, and returns its keyboard.
func (r *jobFixture) inTerminal(cmd *exec.Cmd) *os.File {
	keyboard := r.open("/dev/ptmx")
	var locked, number uint32
	for request, value := range map[uintptr]*uint32{syscall.TIOCSPTLCK: &locked, syscall.TIOCGPTN: &number} {
		if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, keyboard.Fd(), request, uintptr(unsafe.Pointer(value))); errno != 0 {
			r.t.Fatal(errno)
		}
	}
	terminal := r.open(fmt.Sprint("/dev/pts/", number))
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setctty = terminal, terminal, terminal, true
	return keyboard
}

// interactiveShell starts a shell with job control, and types the job's command line
// and then suffix. It returns the keyboard.
func (r *jobFixture) interactiveShell(suffix string) *os.File {
	shell := r.command("sh", "-i")
	keyboard := r.inTerminal(shell)
	r.start(shell)
	fmt.Fprintln(keyboard, strings.Join(r.args(), " "), suffix)
	return keyboard
}

// onStore runs another command of onceward on the job's namespace.
func (r *jobFixture) onStore(want int, args ...string) string {
	r.t.Helper()
	return finish(r.t, want, append(append(args, "--namespace", "run", "--timeout", "1m"), r.store...)...)
}

// awaitDoubt waits until the job's key is in doubt, and returns its token.
func (r *jobFixture) awaitDoubt() string {
	r.t.Helper()
	if state := r.onStore(0, "lookup", "k", "--wait", "30s", "--field", "state"); state != "in_doubt\n" {
		r.t.Fatalf("the key is %s", state)
	}
	return strings.TrimSpace(r.onStore(0, "lookup", "k", "--field", "token"))
}
