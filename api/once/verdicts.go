package once

import "github.com/onceward/onceward/internal/guard/verdict"

// DidNotRun marks err as proof that the side effect did not happen and never
// will, such as a failed validation. A timeout proves no such thing.
//
// Marking a nil error is a mistake that could mean success or failure, so each
// of the three marks turns it into an error that leaves the key in doubt.
func DidNotRun(err error) error { return verdict.Attach("DidNotRun", verdict.NotRun, err) }

// Transient is [DidNotRun] for a cause that may pass, such as a rate limit. [Do]
// tries again, up to [Op.Retries] times.
func Transient(err error) error { return verdict.Attach("Transient", verdict.Transient, err) }

// Final marks err as the work's definite answer, such as a declined card. Its
// text is stored and replayed, with the value that was returned beside it, and
// the step is freed for another key.
//
// Each error that err wraps gets a code in the store, made from its text. So if err
// wraps a sentinel such as ErrDeclined, errors.Is finds that in a replay too, for as
// long as the sentinel keeps its text.
func Final(err error) error { return verdict.Attach("Final", verdict.Final, err) }
