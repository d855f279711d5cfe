package verdict

import "fmt"

// judged is an error that carries a verdict.
type verdictError struct {
	error
	verdict Verdict
}

func (e *verdictError) Unwrap() error { return e.error }

// Attach returns err with the verdict v. If err is nil, the result is an error with no
// verdict that blames the function of package once called name.
func Attach(name string, v Verdict, err error) error {
	if err == nil {
		return fmt.Errorf("once.%s was given a nil error", name)
	}
	return &verdictError{err, v}
}

// Boundary hides the verdicts beneath an error that embeds it. An inner once.Do that
// ran nothing must not make its caller, which may have acted, look as if it ran nothing too.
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

// agreed returns the verdict that all of errs share, or [InDoubt] if they differ.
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
