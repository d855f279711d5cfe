package server

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/fault"
	"github.com/onceward/onceward/internal/httpapi"
)

// call is a request and its reply.
type call struct {
	ctx     context.Context
	w       http.ResponseWriter
	r       *http.Request
	admin   *api.Admin
	timeout time.Duration // the caller's, if it gave one
}

// context returns the context for an operation that waits this long.
func (c *call) context(wait time.Duration) (context.Context, context.CancelFunc) {
	if c.timeout == 0 {
		return context.WithCancel(c.ctx)
	}
	return context.WithDeadline(c.ctx, time.Now().Add(c.timeout).Add(wait))
}

func (c *call) body() ([]byte, error) {
	if c.r.ContentLength > api.MaxBatchBytes {
		return nil, bodyTooLarge()
	}
	// A length that is only claimed earns little memory.
	buf := bytes.NewBuffer(make([]byte, 0, min(max(c.r.ContentLength, 0), 256<<10)+bytes.MinRead))
	_, err := buf.ReadFrom(http.MaxBytesReader(c.w, c.r.Body, api.MaxBatchBytes))
	if tooLarge := new(http.MaxBytesError); errors.As(err, &tooLarge) {
		return nil, bodyTooLarge()
	} else if err != nil {
		return nil, fault.Unavailable("body: could not be read: %w", err)
	}
	return buf.Bytes(), nil
}

func bodyTooLarge() error {
	return fault.New(api.TooLarge, "body: over the limit of %d bytes", api.MaxBatchBytes)
}

func (c *call) replyJSON(status int, v any) { c.reply(status, httpapi.JSONType, httpapi.Marshal(v)) }

func (c *call) replyProblem(problem httpapi.Problem) {
	if problem.Code == api.Overloaded {
		c.w.Header().Set("Retry-After", "1")
	}
	c.reply(problem.Status, httpapi.ProblemType, httpapi.Marshal(problem))
}

func (c *call) reply(status int, contentType string, body []byte) {
	c.setHeaders()
	c.w.Header().Set("Content-Type", contentType)
	c.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	c.w.WriteHeader(status)
	_, _ = c.w.Write(body) // a caller who has left cannot be told
}

// setHeaders comes last, since a node can join its cluster while a call waits.
func (c *call) setHeaders() {
	id, header := c.admin.Identity(), c.w.Header()
	header.Set(httpapi.ClusterHeader, id.Cluster)
	header.Set(httpapi.NodeHeader, id.Name)
	header.Set(httpapi.RoleHeader, string(id.Role))
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
}
