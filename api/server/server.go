// Package server is the HTTP API of an [api.Store]. The API is described in openapi.yaml, which the
// handler also serves.
//
// A request is applied at most once. If it may have taken effect, the server does not send it
// again, and says so in the error.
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
	"github.com/onceward/onceward/internal/proto/stream"
)

// Options adjusts [New]. With the zero value, the handler serves only requests that arrive on
// loopback and are addressed to localhost or an IP address. On Linux they must also come from this
// process's user or root, except for /livez, /readyz, /metrics and /openapi.yaml.
//
// The handler identifies a caller by [http.Request.RemoteAddr] and [http.LocalAddrContextKey], so
// middleware must leave those unchanged.
type Options struct {
	// Authenticate, if set, returns what a bearer token may do. Every route except /livez, /readyz
	// and /openapi.yaml then needs a token. An [access.File] has this method. It is called again
	// while a request is under way, so it should be quick.
	Authenticate func(token string) (access.Grant, bool)

	// Insecure permits two kinds of request that are otherwise [api.Forbidden]: those from beyond
	// loopback when TLS or Authenticate is missing, and those from other users on loopback. A
	// request on loopback that is addressed to a name other than localhost still needs
	// Authenticate.
	Insecure bool

	// Streams lets clients send their requests over WebSocket streams, which is quicker. Middleware
	// sees only the request that opens a stream, and an [http.Server] does not close streams, so
	// call [Handler.CloseStreams] when you stop it.
	Streams bool

	// Certificates are the certificates that this node uses. The status and the metrics show when
	// the first of them expires, and the status reports a problem during its last 14 days.
	Certificates []*certs.Source

	// Metrics is the registry that /metrics serves, and the handler adds its own metrics to it.
	// Give the store the same registry. The default has only the metrics of the handler, the
	// process and the Go runtime.
	Metrics *prometheus.Registry
}

// Handler serves the HTTP API.
type Handler struct {
	store   *api.Store
	opts    Options
	routes  map[string]route
	metrics *httpMetrics
	memory  memory
	work    work
	streams *stream.Server

	serving context.Context // It ends when Drain is called.
	drain   context.CancelFunc
}

// New returns the HTTP API of store. It does not close the store.
func New(store *api.Store, opts Options) *Handler {
	h := &Handler{store: store, opts: opts, work: newWork()}
	h.metrics = newMetrics(opts.Metrics, h.certificateExpires)
	h.serving, h.drain = context.WithCancel(context.Background())
	h.streams = stream.NewServer(h, h.serving.Done())
	h.routes = h.makeRoutes()
	return h
}

// Drain prepares for shutdown: /readyz fails, and backups, hashes and waiting
// lookups end with [api.Unavailable], so that they do not hold up [http.Server.Shutdown].
// Clients are asked to leave their streams. All else is still served.
func (h *Handler) Drain() { h.drain() }

// CloseStreams calls [Handler.Drain], and waits until the requests on the streams have been answered
// or ctx ends. It then closes the streams.
func (h *Handler) CloseStreams(ctx context.Context) {
	h.Drain()
	h.streams.Close(ctx)
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := &call{ctx: relay.WithRelayed(r.Context(), h.store), w: w, r: r, admin: h.store.Admin(), memory: &h.memory, work: h.work}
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
	serve := route.handler(r.Method)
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

// admit checks the request's query and its Onceward headers.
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
		c.timeout, err = duration.Parse(text)
		if err != nil || c.timeout <= 0 {
			return fault.Invalid("%s: must be a positive duration, such as 500ms", httpapi.TimeoutHeader)
		}
	}
	return c.checkSeen()
}
