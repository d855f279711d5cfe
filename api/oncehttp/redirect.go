package oncehttp

import (
	"net/http"
	"path"
	"regexp"
	"slices"

	"github.com/onceward/onceward/internal/fingerprint"
)

// A router redirects a request to its own spelling of the path, and the caller sends
// the same key there. But a handler can answer the same after its effect. So such a
// redirect is stored like a final failure, and answers each retry at the first
// spelling. The request at the second spelling runs once, under a record of its own.

// redirectedPrefix starts the key of that second record.
const redirectedPrefix = "redirected/"

func isRedirect(status int) bool {
	return status >= http.StatusMultipleChoices && status < http.StatusBadRequest
}

// respelling returns the path that rec redirects to, if the redirect keeps the method
// and changes only slashes. Otherwise it returns "".
func (x *exchange) respelling(rec *recorder) string {
	if rec.status != http.StatusTemporaryRedirect && rec.status != http.StatusPermanentRedirect {
		return ""
	}
	to, err := x.target.Parse(rec.sent.Get("Location"))
	if err != nil {
		return ""
	}
	if name := hostName(to.Host); name != "" && !slices.Contains(x.hostNames(), name) {
		return ""
	}
	if to.Path == x.target.Path || path.Clean(to.Path) != path.Clean(x.target.Path) ||
		fingerprint.Form(to.RawQuery) != fingerprint.Form(x.target.RawQuery) {
		return ""
	}
	return to.Path
}

var loginPage = regexp.MustCompile(`(?i)\b(log|sign)[-_]?(in|on)\b|\b(sso|o?auth2?|authorize)\b`)

// leadsToLogin reports whether rec looks like a redirect to a login page.
func leadsToLogin(rec *recorder) bool {
	return isRedirect(rec.status) && loginPage.MatchString(rec.sent.Get("Location"))
}
