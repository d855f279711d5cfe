// Package job runs the command of `onceward run`, and finds its processes again later. A job is
// that command together with all the processes that it starts.
//
// Three things hold for a job:
//
//   - A request to stop reaches all of it, not only its first process.
//   - Its output always has a reader, even after this process has died, so a
//     broken pipe never ends it half way.
//   - Any process on this machine can tell whether a part of it is still alive.
package job

import (
	"context"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/cmd/onceward/internal/program"
)

// These environment variables tell a job its grant.
const (
	tokenVariable = "ONCEWARD_GRANT_TOKEN"
	keyVariable   = "ONCEWARD_DOWNSTREAM_KEY"
)

// Run runs cmd under grant. It returns when the command's own process has exited and its output has
// been copied, and leaves the exit status in cmd.ProcessState. Children that the command leaves
// behind go on running.
//
// If ctx ends or one of the [StopSignals] arrives first, the whole job is sent SIGTERM, and stopped
// is true. An error means that the command was not started.
func Run(ctx context.Context, cmd *exec.Cmd, grant once.Grant, stdout, stderr io.Writer) (stopped bool, _ error) {
	pipes, err := openPipes()
	if err != nil {
		return false, err
	}
	defer pipes.close()
	cmd.Stdout, cmd.Stderr = pipes.writers[0], pipes.writers[1]
	token := strconv.FormatUint(uint64(grant.Token), 10)
	cmd.Env = append(cmd.Environ(), tokenVariable+"="+token, keyVariable+"="+grant.DownstreamKey())

	// A job with its own process group can be signalled in one call. But a terminal has only one
	// foreground group, so under a terminal the job stays in our group. Prompts, Ctrl-C, Ctrl-Z and
	// a pager later in the pipeline then work as they do for any other command.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: !hasTerminal()}

	// While this channel is registered, a second signal cannot kill us before we have passed the
	// first one on. For example, timeout(1) sends two in quick succession.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, StopSignals()...)
	defer signal.Stop(signals)

	id := tagOf(grant)
	untag := tagChildren(id)
	err = program.Start(cmd)
	untag()
	if err != nil {
		return false, err
	}
	finishCopying := pipes.copyTo(stdout, stderr)
	defer finishCopying()

	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // The caller reads cmd.ProcessState.
	}()
	select {
	case <-ctx.Done():
	case <-signals:
	case <-exited:
		// Ctrl-C reaches the command and us at the same time, and the command may exit before we
		// notice the signal. signal.Stop waits until any pending signal has reached the channel.
		signal.Stop(signals)
		if len(signals) == 0 && ctx.Err() == nil {
			return false, nil
		}
	}
	terminate(cmd, id)
	signal.Stop(signals)
	<-exited
	return true, nil
}

// hasTerminal reports whether this process has a controlling terminal. Checking the standard
// streams would not be enough, because programs such as sudo and ssh open /dev/tty to prompt.
func hasTerminal() bool {
	tty, err := os.OpenFile("/dev/tty", os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err == nil {
		_ = tty.Close()
	}
	return err == nil
}
