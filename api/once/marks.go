package once

import "fmt"

// DidNotRun marks err as proof that the side effect did not happen and never
// will, such as a failed validation. A timeout proves no such thing.
//
// Marking a nil error is a mistake that could mean success or failure, so each
// of the three marks turns it into an error that leaves the key in doubt.
func DidNotRun(err error) error { return marked("DidNotRun", didNotRun, err) }

// Transient is [DidNotRun] for a cause that may pass, such as a rate limit. [Do]
// tries again, up to [Op.Retries] times.
func Transient(err error) error { return marked("Transient", transient, err) }

// Final marks err as the work's definite answer, such as a declined card. Its
// text is stored and replayed, with the value that was returned beside it, and
// the step is freed for another key.
func Final(err error) error { return marked("Final", final, err) }

// verdict is what an error says about the side effect.
type verdict int

const (
	unknown verdict = iota
	succeeded
	final
	didNotRun
	transient
)

type mark struct {
	error
	verdict verdict
}

func (m *mark) Unwrap() error { return m.error }

func marked(name string, v verdict, err error) error {
	if err == nil {
		return fmt.Errorf("once.%s was given a nil error", name)
	}
	return &mark{err, v}
}

// verdictOf finds the outermost mark on err. It is stricter than errors.As: a
// mark inside the error of a nested [Do] is about that call's effect alone, and
// joined errors must agree.
func verdictOf(err error) verdict {
	if err == nil {
		return succeeded
	}
	return markOn(err)
}

func markOn(err error) verdict {
	switch err := err.(type) { //nolint:errorlint // this is the walk down the chain
	case *mark:
		return err.verdict
	case *Error:
		return unknown
	case interface{ Unwrap() error }:
		return markOn(err.Unwrap())
	case interface{ Unwrap() []error }:
		return agreed(err.Unwrap())
	}
	return unknown
}

func agreed(errs []error) (all verdict) {
	for i, err := range errs {
		switch v := markOn(err); {
		case i == 0 || v == all:
			all = v
		case v.ranNothing() && all.ranNothing():
			all = didNotRun
		default:
			return unknown
		}
	}
	return all
}

func (v verdict) ranNothing() bool { return v == didNotRun || v == transient }
