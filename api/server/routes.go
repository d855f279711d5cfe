package server

import (
	"cmp"
	"context"
	_ "embed"
	"net/http"
	"time"

	"github.com/onceward/onceward/internal/fault"
	"github.com/onceward/onceward/internal/httpapi"
	"github.com/onceward/onceward/internal/wire"
)

//go:embed openapi.yaml
var openAPI []byte

// readyTimeout keeps /readyz within the patience of a usual health check.
const readyTimeout = time.Second

// route is what one path serves. A function that returns an error has written
// nothing.
type route struct{ get, post func(*call) error }

func (h *Handler) makeRoutes() map[string]route {
	routes := map[string]route{
		"/v1/batch":     {post: h.batch},
		"/v1/list":      {post: h.list},
		"/v1/status":    {get: h.status},
		"/v1/hash":      {get: h.hash},
		"/livez":        {get: fixed("text/plain; charset=utf-8", []byte("ok\n"))},
		"/readyz":       {get: h.ready},
		"/metrics":      {get: h.metrics.serve},
		"/openapi.yaml": {get: fixed("application/yaml", openAPI)},
	}
	for _, kind := range wire.Kinds() {
		r := route{post: func(c *call) error { return h.operation(c, kind) }}
		if kind == wire.Op_LOOKUP {
			r.get = h.lookupByQuery
		}
		routes["/v1/"+kind.Name()] = r
	}
	return routes
}

func (r route) forMethod(method string) func(*call) error {
	switch method {
	case http.MethodGet, http.MethodHead:
		return r.get
	case http.MethodPost:
		return r.post
	}
	return nil
}

func (r route) methods() (methods []string) {
	if r.get != nil {
		methods = append(methods, http.MethodGet, http.MethodHead)
	}
	if r.post != nil {
		methods = append(methods, http.MethodPost)
	}
	return methods
}

func fixed(contentType string, body []byte) func(*call) error {
	return func(c *call) error {
		c.reply(http.StatusOK, contentType, body)
		return nil
	}
}

func (h *Handler) status(c *call) error {
	status, err := h.store.Admin().Status(c.ctx)
	if err != nil {
		return err
	}
	c.replyJSON(http.StatusOK, status)
	return nil
}

func (h *Handler) hash(c *call) error {
	index, invalid := httpapi.DecodeHashQuery(c.r.URL.RawQuery)
	if invalid != nil {
		return invalid
	}
	ctx, cancel := c.context(0)
	defer cancel()
	defer context.AfterFunc(h.serving, cancel)() // it may be waiting for its index
	hash, err := h.store.Admin().StateHash(ctx, index)
	if err != nil {
		return err
	}
	c.replyJSON(http.StatusOK, hash)
	return nil
}

func (h *Handler) ready(c *call) error {
	if h.serving.Err() != nil {
		return shuttingDown()
	}
	c.timeout = cmp.Or(c.timeout, readyTimeout)
	ctx, cancel := c.context(0)
	defer cancel()
	if err := h.store.Admin().Ready(ctx); err != nil {
		return err
	}
	return h.routes["/livez"].get(c)
}

func shuttingDown() error { return fault.Unavailable("this node is shutting down; ask another") }
