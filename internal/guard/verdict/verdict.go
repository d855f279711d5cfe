// Package verdict is how an error says what became of a side effect. Package once
// exports the marks.
package verdict

import "fmt"

// Verdict is what an error says about the side effect.
type Verdict int

// The verdicts of an error.
const (
	Unknown   Verdict = iota
	Succeeded         // there is no error
	Final
	DidNotRun
	Transient
)

// RanNothing reports whether v is [DidNotRun] or [Transient].
func (v Verdict) RanNothing() bool { return v == DidNotRun || v == Transient }

type marked struct {
	error
	verdict Verdict
}

func (m *marked) Unwrap() error { return m.error }

// Put marks err with v, for the function of package once that has this name.
func Put(name string, v Verdict, err error) error {
	if err == nil {
		return fmt.Errorf("once.%s was given a nil error", name)
	}
	return &marked{err, v}
}

// Boundary hides the marks beneath an error that embeds it.
type Boundary struct{}

func (Boundary) hidesMarks() {}

// Of finds the outermost mark on err. It is stricter than errors.As: it stops at
// a [Boundary], and joined errors must agree.
func Of(err error) Verdict {
	if err == nil {
		return Succeeded
	}
	return on(err)
}

func on(err error) Verdict {
	switch err := err.(type) { //nolint:errorlint // this is the walk down the chain
	case *marked:
		return err.verdict
	case interface{ hidesMarks() }:
		return Unknown
	case interface{ Unwrap() error }:
		return on(err.Unwrap())
	case interface{ Unwrap() []error }:
		return agreed(err.Unwrap())
	}
	return Unknown
}

func agreed(errs []error) (all Verdict) {
	for i, err := range errs {
		switch v := on(err); {
		case i == 0 || v == all:
			all = v
		case v.RanNothing() && all.RanNothing():
			all = DidNotRun
		default:
			return Unknown
		}
	}
	return all
}
