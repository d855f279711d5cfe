package launch

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// timeout is far longer than a server takes to start, to catch up or to stop.
	timeout = 2 * time.Minute

	// killGrace is how long a process has to obey its KillSignal before it is sent SIGKILL.
	killGrace = 10 * time.Second

	// quotedLines is how much of a log an error quotes.
	quotedLines = 40
)

// Options says how to run a process.
type Options struct {
	Name string // what errors call the process
	Log  string // the file to which its standard output and standard error are appended

	// KillSignal must end the process and everything that it has started. It is sent by
	// [Process.Kill], and on Linux when this program ends. The default is SIGKILL.
	KillSignal syscall.Signal

	// ShareGroup leaves the process in this program's process group, where Ctrl-C reaches it.
	ShareGroup bool
}

// Process is one run of a program. It is safe for concurrent use.
type Process struct {
	opts     Options
	cmd      *exec.Cmd
	logStart int64 // the offset in the log at which the output of this run begins
	exited   chan struct{}
	stopping atomic.Bool // set by Stop and Kill, after which an exit is not a crash
}

// Command is like [exec.Command], but leaves out the environment variables whose names start with
// one of the prefixes. The user's settings for their own servers must not change ours.
func Command(prefixes []string, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
	})
	return cmd
}

// Start starts cmd, and does not wait for it to be ready.
func Start(cmd *exec.Cmd, opts Options) (*Process, error) {
	log, err := os.OpenFile(opts.Log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	opts.KillSignal = cmp.Or(opts.KillSignal, syscall.SIGKILL)
	p := &Process{opts: opts, cmd: cmd, exited: make(chan struct{})}
	if p.logStart, err = log.Seek(0, io.SeekEnd); err != nil {
		return nil, err
	}
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, new(syscall.SysProcAttr))
	cmd.SysProcAttr.Setpgid = !opts.ShareGroup
	dieWithParent(cmd.SysProcAttr, opts.KillSignal)

	started := make(chan error)
	go func() {
		// Linux sends the parent-death signal when the thread that started the child ends, and Go
		// may end a thread at any time, so hold this one until the child has exited. See
		// https://go.dev/issue/27505 (Go 1.26.8, syscall/exec_linux.go:92).
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		started <- cmd.Start()
		_ = cmd.Wait() // cmd.ProcessState says how the process ended
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", opts.Name, err)
	}
	return p, nil
}

// PID returns the id of the process.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal. It returns [os.ErrProcessDone] if the process has ended.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// signalGroup sends signal to the process and, if it has a group of its own, to its children.
func (p *Process) signalGroup(signal syscall.Signal) error {
	if p.opts.ShareGroup {
		return p.Signal(signal)
	}
	return syscall.Kill(-p.PID(), signal)
}

// SetPaused suspends the process, or lets it continue.
func (p *Process) SetPaused(paused bool) error {
	if paused {
		return p.Signal(syscall.SIGSTOP)
	}
	return p.Signal(syscall.SIGCONT)
}

// Wait waits until the process has ended, and returns how it ended.
func (p *Process) Wait() *os.ProcessState {
	<-p.exited
	return p.cmd.ProcessState
}

// ExitsWithin waits for up to d, and reports whether the process has ended.
func (p *Process) ExitsWithin(d time.Duration) bool {
	select {
	case <-p.exited:
	case <-time.After(d):
	}
	return p.hasExited()
}

func (p *Process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Crashed reports whether the process has ended without a call of Stop or Kill.
func (p *Process) Crashed() bool { return p.hasExited() && !p.stopping.Load() }

// Stop sends SIGTERM and waits for the process to end. It is an error if the process does not exit
// with status 0. A process that does not end in time is killed.
func (p *Process) Stop() error {
	p.stopping.Store(true)
	defer p.Kill()
	if err := p.Signal(syscall.SIGTERM); err != nil {
		return p.errorWithLog("could not be stopped: " + err.Error())
	}
	if !p.ExitsWithin(timeout) {
		return p.errorWithLog("did not stop")
	}
	if state := p.Wait(); !state.Success() {
		return p.errorWithLog("stopped with " + state.String())
	}
	return nil
}

// Kill ends the process, unless it has ended already, and waits a while for it.
func (p *Process) Kill() {
	p.stopping.Store(true)
	for _, signal := range []syscall.Signal{p.opts.KillSignal, syscall.SIGKILL} {
		if !p.hasExited() {
			_ = p.signalGroup(signal) // the process may have just ended
			p.ExitsWithin(killGrace)
		}
	}
}

// Close kills the process. If the process had crashed, Close returns an error that quotes its log,
// because figures from a cluster that lost a node do not describe the intended cluster.
func (p *Process) Close() error {
	defer p.Kill()
	if p.Crashed() {
		return p.errorWithLog("ended by itself, with " + p.Wait().String())
	}
	return nil
}

// Output returns all that this run of the program has printed so far.
func (p *Process) Output() (string, error) {
	log, err := os.ReadFile(p.opts.Log)
	return string(log[min(p.logStart, int64(len(log))):]), err
}

// errorWithLog quotes the log in the error, since callers delete the file as they clean up.
func (p *Process) errorWithLog(what string) error {
	output, err := p.Output()
	if err != nil {
		return fmt.Errorf("%s %s: %w", p.opts.Name, what, err)
	}
	return fmt.Errorf("%s %s; its log has:\n%s", p.opts.Name, what, Excerpt(output, quotedLines))
}

// Excerpt returns the n lines of a program's output that best say why it ended. Those are the last
// lines, except after a Go panic or a data race: such a report starts with its cause, and ends with
// the stacks of unrelated goroutines.
func Excerpt(output string, n int) string {
	lines := strings.Split(strings.TrimSpace(output), "\n")
	from := slices.IndexFunc(lines, func(line string) bool {
		return strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") || line == "WARNING: DATA RACE"
	})
	if from < 0 {
		from = max(len(lines)-n, 0)
	}
	return strings.Join(lines[from:min(from+n, len(lines))], "\n")
}
