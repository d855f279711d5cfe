// Package runonce implements `onceward run`: it runs a command once for a key, and replays its
// output and exit status after that.
//
// The key is released only if the command could not be started, or if it exited with one of the
// statuses in [Command.ReleaseOn] and left no process running. A command that was stopped or killed
// leaves the key in doubt.
package runonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/cmd/onceward/internal/job"
	"github.com/onceward/onceward/cmd/onceward/internal/program"
	"github.com/onceward/onceward/internal/base/tracing"
	"github.com/onceward/onceward/internal/guard"
)

// Before a key is released, children that are about to exit get childGrace to do so.
const (
	childGrace = time.Second
	childPoll  = 50 * time.Millisecond
)

// Command is what to run, and where its output goes.
type Command struct {
	Op        once.Op // Fingerprint defaults to a digest of Args and the working directory.
	Args, Env []string
	ReleaseOn []int // exit statuses that mean "did not run"

	Stdin          *os.File
	Stdout, Stderr io.Writer
	Quiet          bool // replay no output
}

// Exit is how a command ended, in this call or an earlier one.
type Exit struct {
	Status   int
	Replayed bool
	Warning  error // for the user, such as that some output is missing
}

// StartError is the cause of a run whose command could not be started.
type StartError struct{ error }

func (e StartError) Unwrap() error { return e.error }

// Do runs c, or replays it. If ctx ends, the command and its children are sent
// SIGTERM and the key is left in doubt. An error is a [*once.Error].
func (c Command) Do(ctx context.Context, store *api.Store) (exit Exit, err error) {
	op := c.Op
	if op.Fingerprint, err = c.fingerprint(); err != nil {
		return exit, &once.Error{Code: once.Invalid, Err: err}
	}
	if op.Note == "" { // The arguments are left out, since they may hold secrets.
		host, _ := os.Hostname()
		op.Note = fmt.Sprintf("run %.500q on %s", program.Name(c.Args[0]), host)
	}
	former := op
	former.Fingerprint = c.formerFingerprint()
	result, err := guard.Do(tracing.FromEnvironment().Join(ctx), store, op, func() once.Op { return former }, func(work context.Context) (output, error) {
		grant, _ := once.GrantFrom(work)
		// The job gets ctx, and not the work context, which ends with the lease. Stopping the job
		// half way because the store is down would do more harm than letting it finish.
		return c.run(ctx, grant, tracing.Outgoing(work), &exit)
	})
	code := once.CodeOf(err)
	switch {
	case code == once.NotRun && errors.As(err, new(releasingStatus)):
		if guard.Warning(err) != "" {
			exit.Warning = err
		}
		return exit, nil
	case code == once.NotKept && !isRedacted(err):
		return c.replay(output{NotKept: true}), nil
	case code == once.Failed: // Only an operator or a reconciler records a failure so.
		failure := result.Value
		failure.Status = cmp.Or(failure.Status, 1)
		return c.replay(failure), nil
	case err == nil && result.Replayed:
		return c.replay(result.Value), nil
	}
	return exit, err
}

// isRedacted reports whether err is about a record whose exit status has been erased. That must not be
// replayed as a success.
func isRedacted(err error) bool {
	e, ok := errors.AsType[*once.Error](err)
	return ok && e.Record.Redacted
}

// releasingStatus is an exit status that is in [Command.ReleaseOn].
type releasingStatus int

func (s releasingStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

func (c Command) run(ctx context.Context, grant once.Grant, trace tracing.Carrier, exit *Exit) (output, error) {
	cmd := exec.Command(c.Args[0], c.Args[1:]...)
	cmd.Env, cmd.Stdin = c.Env, c.Stdin
	cmd.Env = append(cmd.Environ(), trace.Variables()...)
	stdout, stderr := &tee{to: c.Stdout}, &tee{to: c.Stderr}
	stopped, err := job.Run(ctx, cmd, grant, stdout, stderr)
	if err != nil {
		return output{}, once.DidNotRun(StartError{err})
	}

	*exit = Exit{Status: cmd.ProcessState.ExitCode(), Warning: cmp.Or(stdout.warning(), stderr.warning())}
	switch {
	case exit.Status < 0:
		return output{}, fmt.Errorf("the command ended with %s", cmd.ProcessState)
	case stopped: // Even a 0 may come from a handler that cut the work short.
		return output{}, fmt.Errorf("onceward was told to stop, and the command then exited with %d", exit.Status)
	case slices.Contains(c.ReleaseOn, exit.Status):
		if err := awaitChildren(grant); err != nil {
			return output{}, fmt.Errorf("the command exited with %d, which --release-on names, but %w", exit.Status, err)
		}
		return output{}, once.DidNotRun(releasingStatus(exit.Status))
	case exit.Status > 128 && exit.Status < 128+32:
		return output{}, fmt.Errorf("the command exited with %d, as a shell does after signal %d", exit.Status, exit.Status-128)
	}
	return outputOf(exit.Status, stdout, stderr), nil
}

// awaitChildren returns nil once no process of grant's job is left. The exit status speaks only for
// the command itself, and a child that is still running may yet have the effect.
func awaitChildren(grant once.Grant) error {
	for deadline := time.Now().Add(childGrace); ; time.Sleep(childPoll) {
		jobs, err := job.ListRunning()
		alive := jobs.Alive(grant)
		switch {
		case err == nil && alive == "":
			return nil
		case time.Now().Before(deadline):
		case err != nil:
			return fmt.Errorf("it may have left a process running: %w", err)
		default:
			return fmt.Errorf("it left %s running", alive)
		}
	}
}
