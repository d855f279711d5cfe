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

// drainName is the name of the drain in a listing of processes. It does not contain "onceward", so
// that killing onceward by name leaves the drain alive.
const drainName = "job-output-drain"

// drain is a second copy of this program, which holds a job's pipes open for reading. It does
// nothing while this process reads them. Once this process has stopped reading or has died, the
// drain discards whatever the job prints. It exits when the last writer has closed the pipes.
//
// Without a drain, the job's next write would raise SIGPIPE and kill the job half way.
type drain struct {
	cmd   *exec.Cmd
	stdin io.Closer // Closing it starts the draining. The kernel closes it if we die.
}

func startDrain(pipes []*os.File) (_ *drain, err error) {
	self := "/proc/self/exe" // This works even if an upgrade has replaced the file.
	if runtime.GOOS != "linux" {
		if self, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	// The drain may outlive us by a long time, so it inherits nothing: no environment, which may
	// hold secrets; no working directory; no terminal; and no output stream, whose end our caller
	// may be waiting for.
	d := &drain{cmd: &exec.Cmd{
		Path: self, Args: []string{drainName}, Env: []string{}, Dir: "/",
		ExtraFiles: pipes, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}}
	if d.stdin, err = d.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := d.cmd.Start(); err != nil {
		return nil, err
	}
	return d, nil
}

// release hands the pipes over to the drain if it is needed, and otherwise kills it.
func (d *drain) release(needed bool) {
	_ = d.stdin.Close()
	if !needed {
		_ = d.cmd.Process.Kill()
		_ = d.cmd.Wait()
	}
}

// DrainIfAsked must be the first call in main. If [Run] started this process as a drain, it
// discards the job's output and exits. Otherwise it returns at once.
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

// closeInherited closes the descriptors above last that were inherited from onceward's caller, so
// that the drain does not keep holding, say, a lock file. The descriptors that Go itself opened are
// close-on-exec, and are left alone.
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
