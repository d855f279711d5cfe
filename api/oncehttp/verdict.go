package oncehttp

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/guard/verdict"
)

// Verdict is what a response says about the work behind it. The first caller
// gets the response whatever the verdict, which decides what a retry gets.
type Verdict = verdict.Verdict

// The verdicts on a response.
const (
	Done    Verdict = verdict.Done    // The work succeeded, so the response is stored and replayed.
	Final   Verdict = verdict.Final   // It failed for good, so the response is replayed and the step is freed.
	NotRun  Verdict = verdict.NotRun  // Nothing happened, so the key is released and a retry runs.
	InDoubt Verdict = verdict.InDoubt // Nobody can tell, so a retry gets a 409 until the key is settled.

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
func (rec *recorder) reportedVerdict() (verdict Verdict, _ error) {
	for i, line := range rec.header[VerdictHeader] {
		before := verdict
		if err := verdict.UnmarshalText([]byte(line)); err != nil {
			return InDoubt, fmt.Errorf("%s: %w", VerdictHeader, err)
		} else if i > 0 && verdict != before {
			return InDoubt, fmt.Errorf("%s: both %s and %s", VerdictHeader, before, verdict)
		}
	}
	return verdict, nil
}

// DefaultPolicy takes a status below 400 as [Done], and a 4xx as [Final]. A 5xx is
// [InDoubt], since the handler may have failed after its effect, and so are the
// 408 and 499 of a timeout. Only 401 and 425 say by themselves that the request
// was not applied. Frameworks answer 403, 409 and 429 both before and after an
// effect, so those are [Unclear].
//
// Where a policy agrees with this one, the guard also releases the key of a 4xx
// whose headers ask for a retry. It lets a 307 or 308 that only changes slashes be
// followed, and takes a redirect to a login page as Unclear.
func DefaultPolicy(status int) Verdict {
	switch status {
	case http.StatusUnauthorized, http.StatusTooEarly:
		return NotRun
	case http.StatusForbidden, http.StatusConflict, http.StatusTooManyRequests:
		return Unclear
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

// verdictOn returns the verdict on a response that reports none.
func (x *exchange) verdictOn(rec *recorder) Verdict {
	verdict := x.opts.Policy(rec.status)
	switch {
	case verdict != DefaultPolicy(rec.status):
	case (verdict == Final || verdict == Unclear) && asksForRetry(rec.status, rec.ownHeader()):
		return NotRun
	case x.slashRedirect(rec) != "":
		return Final
	case leadsToLogin(rec): // If it were done, nobody could settle its step.
		verdict = Unclear
	}
	switch {
	case verdict != Unclear:
		return verdict
	case x.step != "": // To free the step would let a fresh key repeat the effect.
		return InDoubt
	}
	return Final
}

// asksForRetry reports whether a 4xx says that the request was not applied, and is
// to be sent again.
func asksForRetry(status int, header http.Header) bool {
	if should := header.Get("Stripe-Should-Retry"); should != "" {
		return strings.EqualFold(should, "true")
	}
	if header.Get("Retry-After") != "" {
		return true
	}
	var limits strings.Builder
	for name, lines := range header {
		if rateLimitName.MatchString(name) {
			limits.WriteString(name + ": " + strings.Join(lines, ", ") + "\n")
		}
	}
	if status == http.StatusTooManyRequests {
		return limits.Len() > 0
	}
	// Many services put their quota on every response, so on another status it counts
	// only if that is one which limiters use, and the quota is used up.
	text := limits.String()
	return slices.Contains(limiterStatuses, status) &&
		(noneRemaining.MatchString(text) || resets.MatchString(text) && !remaining.MatchString(text))
}

var (
	limiterStatuses = []int{http.StatusBadRequest, http.StatusForbidden, 420}

	rateLimitName = regexp.MustCompile(`(?i)rate-?limit`)
	resets        = regexp.MustCompile(`(?i)reset`)
	remaining     = regexp.MustCompile(`(?i)(remaining[\w-]*: |\b(r|remaining)=)`)
	noneRemaining = regexp.MustCompile(remaining.String() + `0[\s;,]`)
)
