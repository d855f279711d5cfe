package server

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/httpapi"
)

// call is a request and its reply.
type call struct {
	ctx     context.Context
	w       http.ResponseWriter
	r       *http.Request
	admin   *api.Admin
	timeout time.Duration // the caller's, if it gave one
	auth    authorization
	grant   grant

	applied   api.Applied // unknown once a write has been made; empty before
	bodyRead  bool
	status    int  // of the reply
	anonymous bool // The reply must not say which store or node this is.

	memory   *memory
	held     int // bytes
	reserved int // those of them that are for making the reply
}

// context returns the context for an operation that waits this long.
func (c *call) context(wait time.Duration) (context.Context, context.CancelFunc) {
	c.suspendWriteTimeout()
	if c.timeout == 0 {
		return context.WithCancel(c.ctx)
	}
	return context.WithDeadline(c.ctx, time.Now().Add(c.timeout).Add(wait))
}

func (c *call) replyJSON(status int, v any) error {
	return c.reply(status, httpapi.JSONType, httpapi.Marshal(v))
}

func (c *call) reply(status int, contentType string, body []byte) error {
	if err := c.reauthorize(); err != nil {
		return err
	}
	if err := c.hold(len(body)-c.reserved, maxReplyBytes); err != nil {
		return err
	}
	c.write(status, contentType, body)
	return nil
}

// suspendWriteTimeout lifts the server's WriteTimeout until the reply begins. That counts
// from the start of the request, so it would drop the reply of a call that was given longer.
func (c *call) suspendWriteTimeout() {
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Time{})
}

func (c *call) allowTransfer() {
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(transferTimeout))
}

func (c *call) replyProblem(problem httpapi.Problem) {
	if err := c.reauthorize(); err != nil { // This may be why the call failed.
		problem = httpapi.ProblemOf(fault.With(err, problem.Applied))
	}
	switch header := c.w.Header(); problem.Code {
	case api.Overloaded:
		header.Set("Retry-After", "1")
	case api.Unauthorized:
		header.Set("WWW-Authenticate", `Bearer realm="onceward"`)
	default:
	}
	c.write(problem.Status, httpapi.ProblemType, httpapi.Marshal(problem))
}

func (c *call) write(status int, contentType string, body []byte) {
	c.setHeaders(status)
	c.w.Header().Set("Content-Type", contentType)
	c.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	c.w.WriteHeader(status)
	_, _ = c.w.Write(body) // a caller who has left cannot be told
}

// setHeaders comes last, since a node can join its cluster while a call waits.
func (c *call) setHeaders(status int) {
	if c.status = status; c.r.ContentLength != 0 && !c.bodyRead {
		// net/http waits for the rest, and anybody could so hold a connection.
		_ = http.NewResponseController(c.w).SetReadDeadline(time.Now().Add(unreadTimeout))
	}
	c.allowTransfer()
	header := c.w.Header()
	if c.anonymous {
		// The Go client takes a reply with no role for a proxy's, and would not show its reason.
		header.Set(httpapi.RoleHeader, "undisclosed")
	} else {
		id := c.admin.Identity()
		header.Set(httpapi.ClusterHeader, id.Cluster)
		header.Set(httpapi.NodeHeader, id.Name)
		header.Set(httpapi.RoleHeader, string(id.Role))
	}
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
}
