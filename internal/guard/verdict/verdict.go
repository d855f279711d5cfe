// Package verdict is how a function, an HTTP handler or a tool says what became of
// its side effect. The verdict decides what a retry gets, so every guard shares this
// one type and its one parser.
package verdict

import (
	"fmt"
	"strings"
)

// Verdict says what became of a side effect. The zero value is no verdict at all.
type Verdict string

// The verdicts that users can spell out, in a header, a setting or a tool's result.
const (
	Done    Verdict = "done"     // It succeeded, so its result is stored and replayed.
	Final   Verdict = "final"    // It failed for good, so the failure is stored and the step is freed.
	NotRun  Verdict = "not_run"  // Nothing happened, so the key is released and a retry runs.
	InDoubt Verdict = "in_doubt" // Nobody can tell, so nothing runs until the key is reconciled.
)

// Transient is [NotRun] for a reason that should pass, so that it is worth trying
// again. Only a Go error can carry it.
const Transient Verdict = "transient"

// RanNothing reports whether v is [NotRun] or [Transient].
func RanNothing(v Verdict) bool { return v == NotRun || v == Transient }

// UnmarshalText reads a verdict in any case, and with a hyphen or a space for
// its underscore.
func (v *Verdict) UnmarshalText(text []byte) error {
	words := strings.FieldsFunc(strings.ToLower(string(text)), func(r rune) bool { return r == '_' || r == '-' || r == ' ' })
	read := Verdict(strings.Join(words, "_"))
	switch read {
	case Done, Final, NotRun, InDoubt:
		*v = read
		return nil
	}
	return fmt.Errorf("%.40q is not %s, %s, %s or %s", text, Done, Final, NotRun, InDoubt)
}
