package verdict

import "fmt"

// verdictError is an error that carries a verdict.
type verdictError struct {
	error
	verdict Verdict
}

func (e *verdictError) Unwrap() error { return e.error }

// Attach wraps err with the verdict v. name is the function of package once that the user called.
// If err is nil, the result is an error that reports this misuse and carries no verdict.
func Attach(name string, v Verdict, err error) error {
	if err == nil {
		return fmt.Errorf("once.%s was given a nil error", name)
	}
	return &verdictError{err, v}
}

// Boundary is embedded in an error to hide the verdicts on the errors that it wraps. When an inner
// once.Do ran nothing, the function that called it may still have acted, so the inner verdict must
// not release the outer key.
type Boundary struct{}

func (Boundary) hidesVerdicts() {}

// Of returns the outermost verdict on err. A nil error is [Done], and an error with no
// verdict is [InDoubt]. It is stricter than errors.As: it stops at a [Boundary], and
// joined errors must agree.
func Of(err error) Verdict {
	if err == nil {
		return Done
	}
	return find(err)
}

// find is [Of], except that nil is [InDoubt]: a wrapper around a nil error is not a success.
func find(err error) Verdict {
	switch err := err.(type) { //nolint:errorlint // this is the walk down the chain
	case *verdictError:
		return err.verdict
	case interface{ hidesVerdicts() }:
		return InDoubt
	case interface{ Unwrap() error }:
		return find(err.Unwrap())
	case interface{ Unwrap() []error }:
		return common(err.Unwrap())
	}
	return InDoubt
}

// common returns the verdict that all of errs share, or [InDoubt] if they differ. A mix of [NotRun]
// and [Transient] is NotRun.
func common(errs []error) Verdict {
	all := InDoubt
	for i, err := range errs {
		v := find(err)
		switch {
		case i == 0 || v == all:
			all = v
		case RanNothing(v) && RanNothing(all):
			all = NotRun
		default:
			return InDoubt
		}
	}
	return all
}
