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

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/duration"
	"github.com/onceward/onceward/internal/fault"
	"github.com/onceward/onceward/internal/httpapi"
	"github.com/onceward/onceward/internal/relay"
)

// Options adjusts [New]. It has no settings yet.
type Options struct{}

// Handler serves the HTTP API.
type Handler struct {
	store   *api.Store
	routes  map[string]route
	metrics *metrics

	serving context.Context // ends with Drain
	drain   context.CancelFunc
}

// New returns the HTTP API of store. It does not close the store.
func New(store *api.Store, _ Options) *Handler {
	h := &Handler{store: store, metrics: newMetrics()}
	h.serving, h.drain = context.WithCancel(context.Background())
	h.routes = h.makeRoutes()
	return h
}

// Drain prepares for shutdown: /readyz fails, and hashes and waiting lookups
// end with [api.Unavailable], so that they do not hold up [http.Server.Shutdown].
// All else is still served.
func (h *Handler) Drain() { h.drain() }

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := &call{ctx: relay.Mark(r.Context()), w: w, r: r, admin: h.store.Admin()}
	route, ok := h.routes[r.URL.Path]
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

	defer h.metrics.timeRequest(r.URL.Path)()
	err := c.admit()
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
	if err := checkOrigin(r); err != nil {
		return err
	}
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
	return nil
}
