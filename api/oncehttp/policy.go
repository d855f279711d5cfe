package oncehttp

import (
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/fingerprint"
)

// DefaultPolicy takes a status below 400 as [Done], and a 4xx as [Final]. A 5xx is
// [InDoubt], since the handler may have failed after its effect, and so are the
// 408 and 499 of a timeout. Only 401 and 425 say by themselves that the request
// was not applied. Frameworks answer 403, 409 and 429 both before and after an
// effect, so those are [Unclear].
//
// Where a policy agrees with this one, the guard also releases the key of a 4xx
// whose headers ask for a retry, and of a 307 or 308 that only changes slashes.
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
	if verdict == DefaultPolicy(rec.status) {
		if verdict == Done && x.onlyChangesSlashes(rec) || (verdict == Final || verdict == Unclear) && asksForRetry(rec.status, rec.ownHeader()) {
			return NotRun
		}
	}
	switch {
	case verdict != Unclear:
		return verdict
	case x.step != "": // To free the step would let a fresh key repeat the effect.
		return InDoubt
	}
	return Final
}

// onlyChangesSlashes reports whether the response is a router's redirect to its own
// spelling of the request's path. The caller sends the same key there.
func (x *exchange) onlyChangesSlashes(rec *recorder) bool {
	if rec.status != http.StatusTemporaryRedirect && rec.status != http.StatusPermanentRedirect {
		return false
	}
	to, err := x.target.Parse(rec.sent.Get("Location"))
	if err != nil {
		return false
	}
	name := hostName(to.Host)
	return (name == "" || slices.Contains(x.hostNames(), name)) &&
		to.Path != x.target.Path && path.Clean(to.Path) == path.Clean(x.target.Path) &&
		fingerprint.Form(to.RawQuery) == fingerprint.Form(x.target.RawQuery)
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
	for name, lines := range header {
		// Many services put their quota on every response. Unless the status is 429,
		// it counts only if it is used up, and only on a status that limiters use.
		if rateLimitName.MatchString(name) && (status == http.StatusTooManyRequests ||
			slices.Contains(limiterStatuses, status) && noneRemaining.MatchString(name+": "+strings.Join(lines, ", "))) {
			return true
		}
	}
	return false
}

var (
	rateLimitName   = regexp.MustCompile(`(?i)rate-?limit`)
	noneRemaining   = regexp.MustCompile(`(?i)(remaining[\w-]*: |\b(r|remaining)=)0($|[;, ])`)
	limiterStatuses = []int{http.StatusBadRequest, http.StatusForbidden, 420}
)
