package oncehttp

import (
	"context"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strconv"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/guard/fingerprint"
)

// A router redirects a request to its own spelling of the path, and the caller sends
// the same key there. But a handler can answer the same after its effect. So such a
// redirect is stored like a final failure, and answers each retry at the first
// spelling. The request at the second spelling runs once, under a record of its own.
//
// That frees the request's step for the second spelling. A retry with no key, or a
// fresh one, would then reach the handler again, so on a step the redirect is also
// kept under a name that is made of the request and its exact path.

// redirectedPrefix starts the key of that second record.
const redirectedPrefix = "redirected/"

func isRedirect(status int) bool {
	return status >= http.StatusMultipleChoices && status < http.StatusBadRequest
}

// respelling returns the path that rec redirects to, if the redirect keeps the method
// and changes only slashes. Otherwise it returns "".
func (x *exchange) slashRedirect(rec *recorder) string {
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

// keepRedirect stores rec for other keys of the request's step, if it only changes slashes.
func (x *exchange) storeRedirect(ctx context.Context, rec *recorder) error {
	if x.redirectKey == "" || x.slashRedirect(rec) == "" {
		return nil
	}
	_, err := x.store.Mark(context.WithoutCancel(ctx), api.Mark{
		Namespace: x.opts.Namespace, Key: x.redirectKey, TTL: x.opts.TTL,
		Fingerprint: strconv.Itoa(rec.status), Result: []byte(rec.sent.Get("Location")),
	})
	return err
}

// handler returns what answers the request: the guarded handler, or else the redirect
// that it has already given to this request under another key of its step.
func (x *exchange) chooseHandler(ctx context.Context) (http.Handler, error) {
	if x.redirectKey == "" {
		return x.next, nil
	}
	kept, err := x.store.Lookup(ctx, api.Lookup{Namespace: x.opts.Namespace, Key: x.redirectKey})
	if err != nil || kept.Record.State != api.StateCommitted {
		return x.next, err
	}
	status, err := strconv.Atoi(kept.Record.Fingerprint)
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", string(kept.Record.Result))
		w.WriteHeader(status)
	}), err
}

var loginPage = regexp.MustCompile(`(?i)\b(log|sign)[-_]?(in|on)\b|\b(sso|o?auth2?|authorize)\b`)

// leadsToLogin reports whether rec looks like a redirect to a login page.
func leadsToLogin(rec *recorder) bool {
	return isRedirect(rec.status) && loginPage.MatchString(rec.sent.Get("Location"))
}
