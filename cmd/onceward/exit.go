package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
	"github.com/onceward/onceward/internal/proto/httpapi"
)

// Only a grant or a success exits with 0, so that `onceward claim K && effect` is safe. The codes
// of errors are below 10, and those of refusals are from 10 to 19.
const (
	exitOK           = 0
	exitFailed       = 1
	exitBadInput     = 2
	exitUnknown      = 3
	exitPaused       = 4
	exitOtherRefusal = 19
)

var outcomeExits = map[api.Outcome]exitStatus{
	api.Claimed:    exitOK,
	api.OK:         exitOK,
	api.Replay:     10,
	api.InProgress: 11,
	api.InDoubt:    12,
	api.StepHeld:   13,
	api.Stale:      14,
	api.Mismatch:   15,
	api.Sealed:     16,
	api.Expired:    17,
}

const exitCodeHelp = `Exit codes:
  0      claimed, or ok
  1      an error; nothing was changed
  2      bad input; nothing was changed
  3      an error; the operation may have taken effect
  4      the store is paused after a restore, and grants no key; see resume
  10-19  a refusal: 10 replay, 11 in_progress, 12 in_doubt, 13 step_held,
         14 stale, 15 mismatch, 16 sealed, 17 expired, 19 any other`

// exitStatus is the error that a command returns when it has already printed its output, and only
// the exit code is left to set.
type exitStatus int

func (s exitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

func exitFor(outcome api.Outcome) exitStatus {
	if status, ok := outcomeExits[outcome]; ok {
		return status
	}
	return exitOtherRefusal
}

// failure wraps an error that is not a mistake in the command line, such as a file that cannot be
// written. It exits with 1 instead of 2. An [api.Error] needs no wrapping, because it has a code.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

// failed wraps err in a [failure], unless err is nil.
func failed(err error) error {
	if err == nil {
		return nil
	}
	return failure{err}
}

// reportError prints err and returns its exit code. An error that is neither an [api.Error] nor a
// [failure] is taken to be a mistake in the command line.
func reportError(cmd *cobra.Command, err error) int {
	message := display.Message(err.Error())
	problem, ok := errors.AsType[*api.Error](err)
	if !ok {
		problem = &api.Error{Code: api.Unavailable, Applied: api.AppliedNo, Detail: err.Error()}
		if !errors.As(err, new(failure)) {
			problem.Code = api.Invalid
			message += fmt.Sprintf("\nSee '%s --help'.", cmd.CommandPath())
		}
	}
	fmt.Fprintln(cmd.ErrOrStderr(), "onceward:", message)
	if wantsJSON(cmd) {
		_ = display.JSON(cmd.OutOrStdout(), httpapi.Result{Error: new(httpapi.ProblemOf(problem))})
	}

	switch {
	case problem.Applied != api.AppliedNo:
		return exitUnknown
	case problem.Code == api.Invalid || problem.Code == api.TooLarge:
		return exitBadInput
	case problem.Code == api.Paused:
		return exitPaused
	}
	return exitFailed
}

// wantsJSON reports whether the user gave --json. It also looks at the raw arguments, because
// the parser stops at a bad flag and may not have reached --json.
func wantsJSON(cmd *cobra.Command) bool {
	f := cmd.Flags().Lookup("json")
	return f != nil && (f.Value.String() == "true" || !f.Changed && slices.Contains(os.Args, "--json"))
}

// surviveBrokenPipes makes a write to a closed pipe return an error instead of killing this
// process, so that work is still recorded after the reader of our output has left. It catches
// SIGPIPE rather than ignoring it, because child processes inherit an ignored signal.
func surviveBrokenPipes() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }
