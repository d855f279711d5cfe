package api

import "fmt"

// Code classifies an [Error].
type Code string

// The codes of an error.
const (
	Invalid      Code = "invalid"      // a field is wrong; the detail names it
	Unauthorized Code = "unauthorized" // no valid access token
	Forbidden    Code = "forbidden"    // not allowed for this caller, or the namespace is not in this store
	TooLarge     Code = "too_large"    // a size or count; the detail names the limit
	Overloaded   Code = "overloaded"   // a queue is full; try again later
	Unavailable  Code = "unavailable"  // no leader, no quorum, closed, failed, or timed out
	NoSpace      Code = "no_space"     // a disk is nearly full, so no record is created
	OverLimit    Code = "over_limit"   // a namespace's [Policy] refuses a new record; the detail names the limit
	Trimmed      Code = "trimmed"      // events after the cursor are no longer kept
	Paused       Code = "paused"       // the store was restored, and grants no key until [Admin.Resume]
)

// Applied says whether a failed operation took effect.
type Applied string

// Whether a failed operation took effect.
const (
	AppliedNo      Applied = "no"      // it did not, and never will
	AppliedUnknown Applied = "unknown" // it may have, or may yet
)

// Error is the type of every error from an operation on a [Store].
type Error struct {
	Code    Code
	Applied Applied
	Detail  string

	// Err is the local cause, if there is one, such as [context.Canceled].
	Err error
}

func (e *Error) Error() string {
	effect := "it may have taken effect"
	if e.Applied == AppliedNo {
		effect = "nothing was changed"
	}
	return fmt.Sprintf("%s: %s (%s)", e.Code, e.Detail, effect)
}

// Unwrap returns the local cause.
func (e *Error) Unwrap() error { return e.Err }

func refuse(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Applied: AppliedNo, Detail: fmt.Sprintf(format, args...)}
}
