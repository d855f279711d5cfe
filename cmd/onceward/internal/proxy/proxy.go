// Package proxy is package oncehttp as a reverse proxy, for a service in any
// language.
//
// It sends a request upstream at most once for each grant, and releases a key
// only if it can tell that no byte was sent.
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
	"github.com/onceward/onceward/internal/refusal"
)

// DefaultMaxInFlight is how many requests a proxy serves at once.
const DefaultMaxInFlight = 1024

// Config describes a proxy.
type Config struct {
	Upstream    *url.URL
	RewriteHost bool             // send the upstream's Host, not the caller's
	Guard       oncehttp.Options // its Logger is required
	MaxInFlight int
}

// Longest returns how long a guarded request may take: its wait for the original,
// its own send, and time to record the outcome and write the response.
func (c Config) Longest() time.Duration {
	return max(cmp.Or(c.Guard.Wait, once.DefaultWait), 0) + cmp.Or(c.Guard.Timeout, oncehttp.DefaultTimeout) + time.Minute
}

// New returns a proxy that keeps its records in store.
func New(store *api.Store, c Config) (http.Handler, error) {
	guard, err := oncehttp.New(store, c.Guard)
	if err != nil {
		return nil, err
	}
	guarded := guard.Wrap(newForwarder(c))
	slots := make(chan struct{}, cmp.Or(c.MaxInFlight, DefaultMaxInFlight))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		default:
			c.refuse(w, refusal.Overloaded, fmt.Sprintf("The proxy is at its limit of %d requests, so this one was not run.", cap(slots)))
			return
		}
		if !isSafe(r.Method) { // a caller that stops reading must not hold its slot for ever
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(c.Longest()))
		}
		guarded.ServeHTTP(w, r)
	}), nil
}

func (c Config) refuse(w http.ResponseWriter, code refusal.Code, detail string) {
	refusal.Refusal{Code: code, Detail: detail}.Write(w, c.Guard.Dialect == oncehttp.Stripe)
}

func isSafe(method string) bool {
	return method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions
}
