// Package proxy is the reverse proxy behind `onceward proxy`. It puts the middleware of package
// oncehttp in front of a service that is written in any language.
//
// It sends a request upstream at most once for each grant. If a request gets no response, its key
// is released only when no connection was made, so that no byte can have been sent.
package proxy

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/api/oncehttp"
	"github.com/onceward/onceward/cmd/onceward/internal/reconciler"
	"github.com/onceward/onceward/internal/guard"
	"github.com/onceward/onceward/internal/guard/refusal"
)

// DefaultMaxInFlight is how many requests a proxy serves at once.
const DefaultMaxInFlight = 1024

// Config describes a proxy.
type Config struct {
	Upstream    *url.URL
	RewriteHost bool             // send the upstream's Host, not the caller's
	Guard       oncehttp.Options // its Logger is required
	MaxInFlight int

	// ScopeHeaders and StepHeader name the headers that Guard.Scope and Guard.Step read.
	ScopeHeaders []string
	StepHeader   string

	// TrustForwarded passes on the caller's Forwarded and X-Forwarded-* headers.
	TrustForwarded bool

	// Reconcile, if set, is asked about a key in doubt that a retry meets. ReconcileURL is where it asks.
	Reconcile    reconciler.Find
	ReconcileURL *url.URL
}

// Longest returns how long a guarded request may take. It adds up the wait for a running original,
// the upstream's timeout, and a minute to record the outcome and write the response.
func (c Config) Longest() time.Duration {
	return max(cmp.Or(c.Guard.Wait, once.DefaultWait), 0) + cmp.Or(c.Guard.Timeout, oncehttp.DefaultTimeout) + time.Minute
}

// New returns a proxy that keeps its records in store.
func New(store *api.Store, c Config) (http.Handler, error) {
	if c.Reconcile != nil {
		c.Guard.Reconcile = c.reconcile
	}
	service, hidden := newForwarder(c), c.reconcilerRoute()
	guarded, err := c.guard(store, service)
	if err != nil {
		return nil, err
	}
	slots := make(chan struct{}, cmp.Or(c.MaxInFlight, DefaultMaxInFlight))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if hidden != nil && hidden.MatchString(canonical(c.Upstream.Path+"/"+r.URL.Path)) {
			http.NotFound(w, r)
			return
		}
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		default:
			if c.Guard.Observe != nil {
				c.Guard.Observe(guard.Outcome{Refusal: string(refusal.Overloaded)})
			}
			service.cors.Allow(w.Header(), r)
			c.refuse(w, refusal.Overloaded, fmt.Sprintf("The proxy is at its limit of %d requests, so this one was not run.", cap(slots)))
			return
		}
		if !guard.IsSafe(r.Method) { // A caller that stops reading must not hold its slot for ever.
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(c.Longest()))
		}
		guarded.ServeHTTP(w, r)
	}), nil
}

// guard wraps service in the middleware. A caller that sends the step header expects protection, so
// that header guards a PUT or a DELETE too, as a key does. The middleware looks for a step only on
// its Methods, so those requests go through a second guard that lists all four methods.
func (c Config) guard(store *api.Store, service http.Handler) (http.Handler, error) {
	usual, err := oncehttp.New(store, c.Guard)
	if err != nil {
		return nil, err
	}
	c.Guard.Methods = []string{http.MethodPost, http.MethodPatch, http.MethodPut, http.MethodDelete}
	wide, err := oncehttp.New(store, c.Guard)
	if err != nil {
		return nil, err
	}
	withStep, without := wide.Wrap(service), usual.Wrap(service)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(c.StepHeader) != "" && !guard.IsSafe(r.Method) {
			withStep.ServeHTTP(w, r)
		} else {
			without.ServeHTTP(w, r)
		}
	}), nil
}

func (c Config) refuse(w http.ResponseWriter, code refusal.Code, detail string) {
	refusal.Refusal{Code: code, Detail: detail}.Write(w, c.Guard.Dialect == oncehttp.Stripe)
}
