package oncehttp

import (
	"fmt"
	"net/http"
	"strings"
)

// Verdict is what a response says about the work behind it. The first caller
// gets the response whatever the verdict, which decides what a retry gets.
type Verdict string

// The verdicts on a response.
const (
	Done    Verdict = "done"     // it is stored and replayed
	Final   Verdict = "final"    // a failure for good: stored and replayed, and the step is freed
	NotRun  Verdict = "not_run"  // nothing happened: the key is released, so a retry runs
	InDoubt Verdict = "in_doubt" // nobody can tell: a retry gets a 409 until the key is reconciled

	// Unclear is for a policy, not for [Report]. It is a failure that may have come
	// after the effect: [Final] for a request with no step, and [InDoubt] for one with a step.
	Unclear Verdict = "unclear"
)

// VerdictHeader on a response overrides the policy. It is how [Report] works, and
// how a service behind a proxy reports. The guard removes it.
const VerdictHeader = "Onceward-Verdict"

// Report gives the verdict on the response that a guarded handler writes to w.
// Call it before the first write.
func Report(w http.ResponseWriter, verdict Verdict) { w.Header().Set(VerdictHeader, string(verdict)) }

// verdict returns the one that the handler reported, if it did.
func (rec *recorder) verdict() (verdict Verdict, reported bool, _ error) {
	lines := rec.header[VerdictHeader]
	for i, line := range lines {
		before := verdict
		if err := verdict.UnmarshalText([]byte(line)); err != nil {
			return InDoubt, true, fmt.Errorf("%s: %w", VerdictHeader, err)
		} else if i > 0 && verdict != before {
			return InDoubt, true, fmt.Errorf("%s: both %s and %s", VerdictHeader, before, verdict)
		}
	}
	return verdict, len(lines) > 0, nil
}

// UnmarshalText reads a verdict in any case, and with a hyphen or a space for
// its underscore.
func (v *Verdict) UnmarshalText(text []byte) error {
	words := strings.FieldsFunc(strings.ToLower(string(text)), func(r rune) bool { return r == '_' || r == '-' || r == ' ' })
	switch read := Verdict(strings.Join(words, "_")); read {
	case Done, Final, NotRun, InDoubt:
		*v = read
		return nil
	}
	return fmt.Errorf("%.40q is not %s, %s, %s or %s", text, Done, Final, NotRun, InDoubt)
}
