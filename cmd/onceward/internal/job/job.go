// Package job runs a command together with the processes that it starts, and
// finds those processes again later.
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

// A job finds its grant in these variables.
const (
	tokenVariable = "ONCEWARD_GRANT_TOKEN"
	keyVariable   = "ONCEWARD_DOWNSTREAM_KEY"
)

// Run runs cmd under grant, and returns when the command's own process has ended
// and its output has been copied. How it ended is in cmd.ProcessState. Children
// that it leaves behind go on running.
//
// If ctx ends or one of the [StopSignals] arrives first, the whole job is sent
// SIGTERM, and stopped is true. An error means that the command was not started.
func Run(ctx context.Context, cmd *exec.Cmd, grant once.Grant, stdout, stderr io.Writer) (stopped bool, _ error) {
	pipes, err := openPipes()
	if err != nil {
		return false, err
	}
	defer pipes.close()
	cmd.Stdout, cmd.Stderr = pipes.writers[0], pipes.writers[1]
	token := strconv.FormatUint(uint64(grant.Token), 10)
	cmd.Env = append(cmd.Environ(), tokenVariable+"="+token, keyVariable+"="+grant.DownstreamKey())

	// A group of its own can be signalled in one step. But a terminal serves only
	// one group, so there the job stays in ours. Prompts, Ctrl-C, Ctrl-Z and a pager
	// later in the pipeline then work as they do for any other command.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: !hasTerminal()}

	// While this channel is registered, a second signal cannot end us before we have
	// passed on the first. timeout(1), for one, sends two in quick succession.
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
		// Ctrl-C reaches the command when it reaches us, and may end it before we
		// have noticed. Stop waits for any signal that is on its way to the channel.
		if signal.Stop(signals); len(signals) == 0 && ctx.Err() == nil {
			return false, nil
		}
	}
	terminate(cmd, id)
	signal.Stop(signals)
	<-exited
	return true, nil
}

// hasTerminal reports whether this process has a controlling terminal. Its
// standard streams do not tell, since sudo and ssh open /dev/tty to prompt.
func hasTerminal() bool {
	tty, err := os.OpenFile("/dev/tty", os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err == nil {
		_ = tty.Close()
	}
	return err == nil
}
