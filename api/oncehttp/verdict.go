package oncehttp

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/guard/verdict"
)

// Verdict says what became of the work behind a response, and so decides what a retry gets. The
// first caller gets the response whatever its verdict.
type Verdict = verdict.Verdict

// The verdicts on a response.
const (
	Done    Verdict = verdict.Done    // The work succeeded, so the response is stored and replayed.
	Final   Verdict = verdict.Final   // It failed for good, so the response is replayed and the step is freed.
	NotRun  Verdict = verdict.NotRun  // Nothing happened, so the key is released and a retry runs.
	InDoubt Verdict = verdict.InDoubt // Nobody can tell, so a retry gets a 409 until the key is settled.

	// Unclear is a failure that may have come either before or after the effect. It counts as
	// [Final] for a request with no step, and as [InDoubt] for a request with a step. Only a policy
	// may return it; do not pass it to [Report].
	Unclear Verdict = "unclear"
)

// VerdictHeader is the response header that overrides the policy. [Report] sets it, and a service
// behind the proxy sets it directly. The guard removes it from the response.
const VerdictHeader = "Onceward-Verdict"

// Report gives the verdict on the response that a guarded handler writes to w.
// Call it before the first write.
func Report(w http.ResponseWriter, verdict Verdict) { w.Header().Set(VerdictHeader, string(verdict)) }

// reportedVerdict returns the verdict that the handler reported, or "" if it reported none. If the
// header is malformed or contradicts itself, it returns [InDoubt] and an error.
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

// DefaultPolicy takes a status below 400 as [Done], and most 4xx as [Final]. A 5xx is [InDoubt],
// since the handler may have failed after its effect, and so are 408 and 499, which report
// timeouts. Only 401 and 425 say by themselves that the request was not applied, so they are
// [NotRun]. Frameworks send 403, 409 and 429 both before and after an effect, so those are
// [Unclear].
//
// Where a policy agrees with DefaultPolicy on a status, the guard also looks at the headers. It
// releases the key of a 4xx whose headers ask for a retry, it lets the caller follow a 307 or 308
// that only changes slashes, and it takes a redirect to a login page as Unclear.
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

// verdictOn applies the policy to a response whose handler reported no verdict. It never returns
// [Unclear].
func (x *exchange) verdictOn(rec *recorder) Verdict {
	verdict := x.opts.Policy(rec.status)
	switch {
	case verdict != DefaultPolicy(rec.status): // The user's own choice holds whatever the headers.
	case (verdict == Final || verdict == Unclear) && asksForRetry(rec.status, rec.ownHeader()):
		return NotRun
	case x.slashRedirect(rec) != "":
		return Final
	case leadsToLogin(rec):
		// The work may never have run, and Done would leave nobody able to settle its step.
		verdict = Unclear
	}
	switch {
	case verdict != Unclear:
		return verdict
	case x.step != "": // Final would free the step, and a fresh key could then repeat the effect.
		return InDoubt
	}
	return Final
}

// asksForRetry reports whether the headers of a 4xx say that the request was not applied and should
// be sent again.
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
	// Many services put rate-limit headers on every response. On any other status they therefore
	// count only if rate limiters use that status, and the headers say that the quota is used up.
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
