package server

import (
	"cmp"
	_ "embed"
	"net/http"
	"slices"
	"time"

	"github.com/onceward/onceward/api/access"
	"github.com/onceward/onceward/internal/base/membership"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/httpapi"
	"github.com/onceward/onceward/internal/proto/stream"
	"github.com/onceward/onceward/internal/proto/wire"
)

//go:embed openapi.yaml
var openAPI []byte

// readyTimeout makes /readyz answer before a typical health check gives up.
const readyTimeout = time.Second

// route is what one path serves. If one of its functions returns an error, it must have written
// nothing.
type route struct {
	get, post func(*call) error
	needs     access.Role // This is the least role. Each operation is checked as well.
}

// makeRoutes returns the routes by their exact paths. An http.ServeMux would answer some requests
// itself, with a redirect or plain text, but every error of this API must say whether it was applied.
func (h *Handler) makeRoutes() map[string]route {
	routes := map[string]route{
		"/v1/batch":     {post: h.batch, needs: access.Read},
		stream.Path:     {get: h.stream, needs: access.Read},
		"/v1/list":      {post: h.list, needs: access.Read},
		"/v1/status":    {get: h.status, needs: access.Read},
		"/v1/members":   {get: members, needs: access.Read},
		"/metrics":      {get: h.metrics.serve, needs: access.Read},
		"/v1/hash":      {get: h.hash, needs: access.Admin},
		"/v1/backup":    {get: h.backup, needs: access.Admin},
		"/v1/resume":    {post: resume, needs: access.Admin},
		"/livez":        {get: fixed("text/plain; charset=utf-8", []byte("ok\n")), needs: anybody},
		"/readyz":       {get: h.ready, needs: anybody},
		"/openapi.yaml": {get: fixed("application/yaml", openAPI), needs: anybody},
	}
	routes["/debug/pprof/profile"] = route{get: h.profileCPU, needs: access.Admin}
	for _, name := range profiles {
		routes["/debug/pprof/"+name] = route{get: func(c *call) error { return profile(c, name) }, needs: access.Admin}
	}
	for _, action := range []membership.Action{membership.Add, membership.Move, membership.Remove} {
		routes[httpapi.MembersPath(action)] = route{post: func(c *call) error { return changeMembers(c, action) }, needs: access.Admin}
	}
	for _, kind := range wire.Kinds() {
		r := route{post: func(c *call) error { return h.operation(c, kind) }, needs: access.Read}
		if kind == wire.Op_LOOKUP {
			r.get = h.lookupByQuery
		}
		routes["/v1/"+kind.Name()] = r
	}
	for _, kind := range httpapi.RequestKinds {
		r := route{post: func(c *call) error { return h.request(c, kind) }, needs: access.Read}
		switch {
		case kind.AdminOnly:
			r.needs = access.Admin
		case kind.Writes:
			r.needs = access.Write
		case kind.Path == httpapi.EventsPath:
			r.get = h.events
		}
		routes[kind.Path] = r
	}
	return routes
}

// handler returns the function that serves method, or nil.
func (r route) handler(method string) func(*call) error {
	switch method {
	case http.MethodGet, http.MethodHead:
		return r.get
	case http.MethodPost:
		return r.post
	}
	return nil
}

func (r route) methods() []string {
	all := []string{http.MethodGet, http.MethodHead, http.MethodPost}
	return slices.DeleteFunc(all, func(method string) bool { return r.handler(method) == nil })
}

func fixed(contentType string, body []byte) func(*call) error {
	return func(c *call) error {
		c.write(http.StatusOK, contentType, body)
		return nil
	}
}

func (h *Handler) ready(c *call) error {
	if h.serving.Err() != nil {
		return shuttingDown()
	}
	c.timeout = cmp.Or(c.timeout, readyTimeout)
	ctx, cancel := c.context(0)
	defer cancel()
	if err := h.store.Admin().CaughtUp(ctx); err != nil {
		return err
	}
	return h.routes["/livez"].get(c)
}

// stream serves a stream, each of whose requests comes back to [Handler.ServeHTTP].
func (h *Handler) stream(c *call) (err error) {
	switch {
	case !h.opts.Streams:
		return fault.Invalid("this server offers no streams; send plain requests")
	case h.serving.Err() != nil:
		return shuttingDown()
	}
	c.status, err = h.streams.Serve(c.w, c.r)
	return err
}

func shuttingDown() error { return fault.Unavailable("this node is shutting down; ask another") }
