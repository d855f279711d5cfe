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
)

// VerdictHeader on a response overrides the policy. It is how [Report] works, and
// how a service behind a proxy reports. The guard removes it.
const VerdictHeader = "Onceward-Verdict"

// Report gives the verdict on the response that a guarded handler writes to w.
// Call it before the first write.
func Report(w http.ResponseWriter, verdict Verdict) { w.Header().Set(VerdictHeader, string(verdict)) }

// DefaultPolicy takes a success as [Done], and a 4xx as [Final]. A 5xx is
// [InDoubt], since the handler may have failed after its effect, and so are the
// 408 and 499 of a timeout.
//
// It takes as [NotRun] the statuses that ask for the same request again: 307 and
// 308 elsewhere, 401 and 403 with better credentials, 425 and 429 later.
func DefaultPolicy(status int) Verdict {
	switch status {
	case http.StatusTemporaryRedirect, http.StatusPermanentRedirect,
		http.StatusUnauthorized, http.StatusForbidden,
		http.StatusTooEarly, http.StatusTooManyRequests:
		return NotRun
	case http.StatusRequestTimeout, statusClientClosedRequest:
		return InDoubt
	}
	switch {
	case status < http.StatusBadRequest:
		return Done
	case status < http.StatusInternalServerError:
		return Final
	}
	return InDoubt
}

const statusClientClosedRequest = 499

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
