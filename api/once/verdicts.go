package once

import "github.com/onceward/onceward/internal/guard/verdict"

// DidNotRun wraps err with the verdict that the side effect did not happen and never will, as after
// a failed validation. Do not use it for a timeout, which proves no such thing.
//
// A nil err is a mistake that could mean either success or failure. DidNotRun, [Transient] and
// [Final] therefore turn it into an error that leaves the key in doubt.
func DidNotRun(err error) error { return verdict.Attach("DidNotRun", verdict.NotRun, err) }

// Transient is [DidNotRun] for a temporary cause, such as a rate limit. [Do] tries again, up to
// [Op.Retries] times.
func Transient(err error) error { return verdict.Attach("Transient", verdict.Transient, err) }

// Final wraps err with the verdict that the work has failed for good, as with a declined card. The
// error's text is stored and replayed, together with the value that was returned beside it, and the
// step is freed for another key.
//
// The store also keeps a digest of the text of each error that err wraps. So if err wraps a
// sentinel such as ErrDeclined, errors.Is finds the sentinel in a replay too, for as long as its
// text does not change.
func Final(err error) error { return verdict.Attach("Final", verdict.Final, err) }
