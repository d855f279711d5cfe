// Package server is the HTTP API of an [api.Store]. It is described in
// openapi.yaml, which it also serves.
//
// A request is applied at most once: the server never sends again what may
// have taken effect, and says so in its error instead.
package server

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/access"
	"github.com/onceward/onceward/api/certs"
	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/internal/base/relay"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/httpapi"
)

// Options adjusts [New]. The zero value serves loopback, under the name localhost or an
// IP address. On Linux it serves only this process's user and root, apart from the probes,
// /metrics and /openapi.yaml. It knows a caller by [http.Request.RemoteAddr] and
// [http.LocalAddrContextKey], so leave those as package net made them.
type Options struct {
	// Authenticate, if set, returns the grant of a bearer token, and every route then
	// needs one but /livez, /readyz and /openapi.yaml. An [access.File] has this method.
	// It is asked again while a call is under way, so it should be quick.
	Authenticate func(token string) (access.Grant, bool)

	// Insecure permits requests that arrive beyond loopback, without TLS or without
	// Authenticate, and those on loopback from any user. Otherwise they are
	// [api.Forbidden]. On loopback, a name other than localhost still needs Authenticate.
	Insecure bool

	// Certificates are those in use. The status and the metrics tell when the first
	// of them expires, and in its last 14 days that is a problem.
	Certificates []*certs.Source

	// Metrics is what /metrics serves, and gets the handler's own. Give the store the
	// same registry. The default has only the handler's and Go's.
	Metrics *prometheus.Registry
}

// Handler serves the HTTP API.
type Handler struct {
	store   *api.Store
	opts    Options
	routes  map[string]route
	metrics *httpMetrics
	memory  memory

	serving context.Context // ends with Drain
	drain   context.CancelFunc
}

// New returns the HTTP API of store. It does not close the store.
func New(store *api.Store, opts Options) *Handler {
	h := &Handler{store: store, opts: opts}
	h.metrics = newMetrics(opts.Metrics, h.certificateExpires)
	h.serving, h.drain = context.WithCancel(context.Background())
	h.routes = h.makeRoutes()
	return h
}

// Drain prepares for shutdown: /readyz fails, and backups, hashes and waiting
// lookups end with [api.Unavailable], so that they do not hold up [http.Server.Shutdown].
// All else is still served.
func (h *Handler) Drain() { h.drain() }

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := &call{ctx: relay.WithRelayed(r.Context()), w: w, r: r, admin: h.store.Admin(), memory: &h.memory}
	route, ok := h.routes[r.URL.Path]
	defer h.metrics.timeRequest(c, ok, time.Now())
	if err := h.checkHost(r); err != nil {
		c.anonymous = true
		c.replyProblem(httpapi.ProblemOf(err))
		return
	}
	if !ok {
		err := fault.Invalid("path: %.100q is not in the API, which /openapi.yaml describes", r.URL.Path)
		c.replyProblem(httpapi.ProblemOf(err).Under(http.StatusNotFound))
		return
	}
	serve := route.forMethod(r.Method)
	if serve == nil {
		allowed := strings.Join(route.methods(), ", ")
		w.Header().Set("Allow", allowed)
		err := fault.Invalid("method: %s takes %s, not %.20s", r.URL.Path, allowed, r.Method)
		c.replyProblem(httpapi.ProblemOf(err).Under(http.StatusMethodNotAllowed))
		return
	}

	defer c.release()
	err := h.authorize(c, route.needs)
	if err == nil {
		err = c.admit()
	}
	if err == nil {
		err = serve(c)
	}
	if err != nil {
		c.replyProblem(httpapi.ProblemOf(fault.From(err)))
	}
}

// admit checks all that a request says outside its body.
func (c *call) admit() error {
	r, id := c.r, c.admin.Identity()
	if pinned := r.Header.Get(httpapi.ClusterHeader); pinned != "" && pinned != id.Cluster {
		if id.Cluster == "" {
			return fault.Unavailable("this node has not joined a cluster yet")
		}
		return fault.Unavailable("this is cluster %s, not %.40q, and knows nothing of that one's keys", id.Cluster, pinned)
	}
	if r.Method == http.MethodPost && r.URL.RawQuery != "" {
		return fault.Invalid("query: a POST takes its fields in the body")
	}
	if text := r.Header.Get(httpapi.TimeoutHeader); text != "" {
		var err error
		if c.timeout, err = duration.Parse(text); err != nil || c.timeout <= 0 {
			return fault.Invalid("%s: must be a positive duration, such as 500ms", httpapi.TimeoutHeader)
		}
	}
	return c.checkSeen()
}
