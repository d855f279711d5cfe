// Package runonce runs a command once for a key, and replays its output and exit
// status after that.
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
	"strings"
	"syscall"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/guarding"
)

// Command is what to run, and where its output goes.
type Command struct {
	Op        once.Op // Input defaults to Args
	Args      []string
	ReleaseOn []int // exit statuses that mean "did not run"

	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Quiet          bool // replay no output
}

// Exit is how a command ended, in this call or an earlier one.
type Exit struct {
	Status   int
	Replayed bool
	Warning  error // its output is not all there
}

// StartError is the cause of a run whose command could not be started.
type StartError struct{ error }

func (e StartError) Unwrap() error { return e.error }

// Do runs c, or replays it. If ctx ends, the command is sent SIGTERM and the key
// is left in doubt. An error is a [*once.Error].
func (c Command) Do(ctx context.Context, store *api.Store) (Exit, error) {
	op := c.Op
	if op.Fingerprint == "" {
		op.Input = []byte(strings.Join(c.Args, "\x00") + "\x00")
	}
	if op.Note == "" { // not the arguments, which may hold secrets
		host, _ := os.Hostname()
		op.Note = fmt.Sprintf("run %.500q on %s", c.Args[0], host)
	}
	var exit Exit
	result, err := once.Do(ctx, store, op, func(work context.Context) (output, error) {
		grant, _ := once.GrantFrom(work)
		// Not work's context: to stop a job half way because the store is down
		// would do more harm than to let it finish.
		return c.run(ctx, grant, &exit)
	})
	switch code := once.CodeOf(err); {
	case code == once.NotRun && errors.As(err, new(releasingStatus)):
		if guarding.Warning(err) != "" {
			exit.Warning = err
		}
		return exit, nil
	case code == once.NotKept:
		return Exit{Replayed: true, Warning: errNotKept}, nil
	case err == nil && result.Replayed:
		return c.replay(result.Value), nil
	}
	return exit, err
}

type releasingStatus int

func (s releasingStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

func (c Command) run(ctx context.Context, grant once.Grant, exit *Exit) (output, error) {
	cmd := exec.Command(c.Args[0], c.Args[1:]...)
	cmd.Env = append(os.Environ(),
		"ONCEWARD_GRANT_TOKEN="+strconv.FormatUint(uint64(grant.Token), 10),
		"ONCEWARD_DOWNSTREAM_KEY="+grant.DownstreamKey())
	stdout, stderr := &tee{to: c.Stdout}, &tee{to: c.Stderr}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = c.Stdin, stdout, stderr
	if err := cmd.Start(); err != nil {
		return output{}, once.DidNotRun(StartError{err})
	}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Signal(syscall.SIGTERM) })()
	err := cmd.Wait()

	*exit = Exit{Status: cmd.ProcessState.ExitCode(), Warning: cmp.Or(stdout.warning(), stderr.warning())}
	switch {
	case exit.Status < 0:
		return output{}, fmt.Errorf("the command ended with %w", err)
	case ctx.Err() != nil: // even a 0 may be that of a handler which cut the work short
		return output{}, fmt.Errorf("%w, and the command then exited with %d", context.Cause(ctx), exit.Status)
	case slices.Contains(c.ReleaseOn, exit.Status):
		return output{}, once.DidNotRun(releasingStatus(exit.Status))
	case exit.Status > 128 && exit.Status < 128+32:
		return output{}, fmt.Errorf("the command exited with %d, as a shell does after signal %d", exit.Status, exit.Status-128)
	}
	return outputOf(exit.Status, stdout, stderr), nil
}
