package once

import (
	"errors"
	"fmt"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/guard/verdict"
)

// Code classifies an [Error]. Later releases may add more.
type Code string

// The codes of an [Error].
const (
	// The work has finished, in this call or in an earlier one.
	Failed  Code = "failed"   // it ended with a Final error
	NotKept Code = "not_kept" // it is done, but its result was not kept

	// The outcome of the work is not known yet.
	InProgress Code = "in_progress" // another call is running it
	InDoubt    Code = "in_doubt"    // it may have run, and must be reconciled

	// The work succeeded, and Result.Value is its result, but the store has not recorded that.
	Fenced     Code = "fenced"     // somebody else took the key over or settled it
	Unrecorded Code = "unrecorded" // the store could not be told, so the key may fall into doubt

	// Nothing ran in this call.
	NotRun      Code = "not_run"     // the function said so, or was never started
	StepHeld    Code = "step_held"   // another key holds the step; the record is that key's
	Mismatch    Code = "mismatch"    // the key was used with another input or step
	Sealed      Code = "sealed"      // the key is barred from running
	Expired     Code = "expired"     // the key is a minted one that the store does not know
	Unavailable Code = "unavailable" // the store gave no answer, or an error such as [api.Paused]
	Invalid     Code = "invalid"     // the arguments of Do are invalid

	// Other is what [CodeOf] returns for an error that did not come from [Do].
	Other Code = "other"
)

var meanings = map[Code]string{
	Failed:      "failed for good",
	NotKept:     "done, result not kept",
	InProgress:  "another call is running it; try again later",
	InDoubt:     "in doubt: it may have run, and will not run again until it is reconciled",
	Fenced:      "somebody else took the key over while it ran, so this outcome was not recorded",
	Unrecorded:  "its outcome could not be recorded, so the key may fall into doubt",
	NotRun:      "it did not run",
	StepHeld:    "this key holds the step, so no other may run it",
	Mismatch:    "it was used with another input or step; a new request needs a new key",
	Sealed:      "it is sealed, and may not run",
	Expired:     "this minted key has expired or never existed, so nobody can say whether it ran",
	Unavailable: "the store could not serve this call, so it ran nothing",
	Invalid:     "nothing was run",
}

// Error is the type of every error from [Do].
type Error struct {
	boundary //nolint:unused // package verdict looks for its method

	Code Code

	// Record is the record as this call last saw it, if it saw one.
	Record api.Record

	// Err is the cause, if there is one: the function's error or the store's. If the function's
	// failure could not be recorded, Err wraps the function's error, and then the store's error or
	// [ErrLeaseLost]. A replayed failure has the text of the original error, and errors.Is finds
	// the sentinels that the original wrapped.
	Err error
}

// boundary hides the verdict on an Error's cause from an enclosing [Do]. That verdict is about the
// inner call's effect, and the outer function may have had effects of its own. The alias keeps the
// embedded field unexported.
type boundary = verdict.Boundary //nolint:unused // only Error embeds it

func (e *Error) Error() string {
	text := meanings[e.Code]
	if e.Record.Key != "" {
		text = fmt.Sprintf("key %q: %s", e.Record.Key, text)
	}
	if e.Err != nil {
		text += ": " + e.Err.Error()
	}
	return "once: " + text
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// CodeOf returns the code of the [Error] in err's chain, or [Other] if there is none. It returns ""
// only for a nil error.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	} else if err != nil {
		return Other
	}
	return ""
}

// ErrLeaseLost is the [context.Cause] of a function's context that ended
// because its lease ran out or was taken over.
var ErrLeaseLost = errors.New("the lease was lost")
