package job

import (
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"sync"
	"syscall"
)

// drainName is the drain's name in a listing of processes. It leaves out
// "onceward", so that killing onceward by name does not take the drain with it.
const drainName = "job-output-drain"

// drain is a second copy of this program, which holds a job's pipes open for
// reading. It does nothing while we read them. Once we have stopped or died, it
// discards what the job prints, and it exits when the last writer has gone.
//
// Without it the job's next write would raise SIGPIPE, and end the job half way.
type drain struct {
	cmd      *exec.Cmd
	lifeline io.Closer // The drain's input. The system closes it if we die.
}

func startDrain(pipes []*os.File) (_ *drain, err error) {
	self := "/proc/self/exe" // This works even if an upgrade has replaced the file.
	if runtime.GOOS != "linux" {
		if self, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	// The drain may outlive us by far, so it keeps nothing of ours: no secret in its
	// environment, no directory, no terminal, and no output whose end a caller awaits.
	d := &drain{cmd: &exec.Cmd{
		Path: self, Args: []string{drainName}, Env: []string{}, Dir: "/",
		ExtraFiles: pipes, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}}
	if d.lifeline, err = d.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := d.cmd.Start(); err != nil {
		return nil, err
	}
	return d, nil
}

// release lets the drain take over if it is needed, and otherwise ends it.
func (d *drain) release(needed bool) {
	_ = d.lifeline.Close()
	if !needed {
		_ = d.cmd.Process.Kill()
		_ = d.cmd.Wait()
	}
}

// DrainIfAsked must be called first in main. If [Run] started this process to
// read a job's output, it does so and exits. Otherwise it returns at once.
func DrainIfAsked() {
	if len(os.Args) != 1 || os.Args[0] != drainName {
		return
	}
	const firstPipe, lastPipe = 3, 4
	signal.Ignore(StopSignals()...) // A job that is told to stop may still print.
	closeInherited(lastPipe)
	_, _ = io.Copy(io.Discard, os.Stdin)

	var reading sync.WaitGroup
	for fd := firstPipe; fd <= lastPipe; fd++ {
		reading.Go(func() { _, _ = io.Copy(io.Discard, os.NewFile(uintptr(fd), "pipe")) })
	}
	reading.Wait()
	os.Exit(0)
}

// closeInherited closes the descriptors above last that came from onceward's
// caller, such as a lock file. Those that Go opened are marked close-on-exec.
func closeInherited(last int) {
	open, _ := os.ReadDir("/dev/fd")
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		flags, _, errno := syscall.Syscall(syscall.SYS_FCNTL, uintptr(fd), syscall.F_GETFD, 0)
		if fd > last && errno == 0 && flags&syscall.FD_CLOEXEC == 0 {
			_ = syscall.Close(fd)
		}
	}
}
