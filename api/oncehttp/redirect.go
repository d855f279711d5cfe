package oncehttp

import (
	"context"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/guard/fingerprint"
)

// A slash redirect is a 307 or 308 whose target differs from the request's path only in its
// slashes. Routers send these before the handler runs, and the caller then sends the same key to
// the new path. But a handler could send the same redirect after its effect, so the guard cannot
// release the key. It stores the redirect as a final failure, and replays it to each retry at the
// old path. The request to the new path runs once, under a record of its own.
//
// The final failure frees the request's step, so that the request to the new path can take it. A
// retry at the old path with no key, or with a fresh one, would then reach the handler again. For a
// request with a step, the redirect is therefore also stored under redirectKey, which is made of
// the step, the request and its exact path.

func isRedirect(status int) bool {
	return status >= http.StatusMultipleChoices && status < http.StatusBadRequest
}

// slashRedirect returns the path that rec redirects to if it is a slash redirect, and otherwise "".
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

// storeRedirect stores rec under redirectKey, if it is a slash redirect and the request has a step.
// The record's fingerprint holds the status and, for erasure, the scope. Its result holds the location.
func (x *exchange) storeRedirect(ctx context.Context, rec *recorder) error {
	if x.redirectKey == "" || x.slashRedirect(rec) == "" {
		return nil
	}
	_, err := x.store.Mark(context.WithoutCancel(ctx), api.Mark{
		Namespace: x.opts.Namespace, Key: x.redirectKey, TTL: x.opts.TTL,
		Fingerprint: strconv.Itoa(rec.status) + " " + x.prefix, Result: []byte(rec.sent.Get("Location")),
	})
	return err
}

// chooseHandler returns the guarded handler, unless that has already answered this request with a
// slash redirect under another key. It then returns a handler that repeats the redirect.
func (x *exchange) chooseHandler(ctx context.Context) (http.Handler, error) {
	if x.redirectKey == "" {
		return x.next, nil
	}
	kept, err := x.store.Lookup(ctx, api.Lookup{Namespace: x.opts.Namespace, Key: x.redirectKey})
	if err != nil || kept.Record.State != api.StateCommitted {
		return x.next, err
	}
	if kept.Record.Redacted {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { notKept(0).Write(w, x.opts.Dialect == Stripe) }), nil
	}
	digits, _, _ := strings.Cut(kept.Record.Fingerprint, " ")
	status, err := strconv.Atoi(digits)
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
