package proxy

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/api/oncehttp"
	"github.com/onceward/onceward/internal/base/loopback"
	"github.com/onceward/onceward/internal/guard/envelope"
	"github.com/onceward/onceward/internal/guard/refusal"
	"github.com/onceward/onceward/internal/guard/verdict"
)

// reconcile is an [oncehttp.Options.Reconcile]. It writes the response that a retry would get if a worker
// had stored the same answer.
func (c Config) reconcile(w http.ResponseWriter, request *http.Request, record api.Record) {
	ctx, cancel := context.WithTimeout(request.Context(), once.DefaultFindTimeout)
	defer cancel()
	result, err := c.Reconcile(ctx, record)
	said := verdict.Of(err)
	var response envelope.Response
	if result != nil {
		_ = json.Unmarshal(result, &response) // Find has checked it.
	}
	response.SetHeader(w.Header())
	oncehttp.Report(w, said)
	stripe := c.Guard.Dialect == oncehttp.Stripe
	switch {
	case said == verdict.InDoubt:
		w.Header().Set(oncehttp.NoteHeader, err.Error())
	case said == verdict.NotRun:
	case result != nil && !response.NotKept:
		response.Send(w, said == verdict.Final)
	case said == verdict.Final:
		refusal.SettledAsFailed.Write(w, stripe)
	case c.Guard.Webhook:
		w.WriteHeader(http.StatusOK)
	default:
		refusal.SettledAsDone.Write(w, stripe)
	}
}

// reconcilerRoute returns what matches the canonical path of a request that would reach the reconciler,
// or nil if none can. A service often serves its reconciler beside its other routes. That tells the
// result of anybody's key, so no caller of the proxy may reach it.
func (c Config) reconcilerRoute() *regexp.Regexp {
	if c.ReconcileURL == nil || !sameServer(c.ReconcileURL, c.Upstream) {
		return nil
	}
	// Routers may ignore what follows a segment, as in /reconcile.json or /reconcile;x.
	return regexp.MustCompile(`^` + regexp.QuoteMeta(canonical(c.ReconcileURL.Path)) + `($|[^\w-])`)
}

func canonical(path string) string {
	return "/" + strings.ToLower(strings.Join(segmentsOf(strings.ReplaceAll(path, `\`, "/")), "/"))
}

func sameServer(a, b *url.URL) bool {
	port := func(u *url.URL) string {
		return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	}
	return port(a) == port(b) && (strings.EqualFold(a.Hostname(), b.Hostname()) || loopback.Host(a.Hostname()) && loopback.Host(b.Hostname()))
}
