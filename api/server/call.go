package server

import (
	"context"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/timeout"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/httpapi"
)

// call is the state of one request and its reply.
type call struct {
	ctx         context.Context
	w           http.ResponseWriter
	r           *http.Request
	admin       *api.Admin
	timeout     time.Duration // It comes from the request's header, and is zero if there was none.
	auth        authorization
	permissions permissions

	// applied is empty until the store has made a write, and then [api.AppliedUnknown]. An error
	// from that point on must not say that nothing was changed.
	applied api.Applied

	bodyRead  bool
	status    int  // It is zero until the reply has begun.
	anonymous bool // The reply must not say which store or node this is.

	work     work
	memory   *memory
	shared   map[int]*sharedResult // These are the reply's large results, by their place in it.
	ofToken  *atomic.Int64         // It counts what all the calls of this one's access token hold.
	held     int                   // This is the number of bytes that the call holds.
	reserved int                   // This is the part of held that is set aside for encoding the reply.
}

// briefContext is like [call.context] for a call that does not wait, and that nothing else cancels.
// It starts no timer.
func (c *call) briefContext() (_ context.Context, release func()) {
	c.suspendWriteTimeout()
	if c.timeout == 0 {
		return c.ctx, func() {}
	}
	limited := timeout.After(c.ctx, c.timeout)
	return limited, limited.Release
}

// context returns the context for a call to the store. It ends after the request's timeout plus
// wait.
func (c *call) context(wait time.Duration) (context.Context, context.CancelFunc) {
	c.suspendWriteTimeout()
	if c.timeout == 0 {
		return context.WithCancel(c.ctx)
	}
	return context.WithDeadline(c.ctx, time.Now().Add(c.timeout).Add(wait))
}

func (c *call) replyJSON(v any) error {
	return c.reply(http.StatusOK, httpapi.JSONType, httpapi.Marshal(v))
}

// encodeReply replies with the pieces that encode makes of so many bytes of records.
func (c *call) encodeReply(status int, contentType string, bytes int, encode func() [][]byte) error {
	var pieces [][]byte
	if err := c.compute(bytes, func() { pieces = encode() }); err != nil {
		return err
	}
	return c.reply(status, contentType, pieces...)
}

func (c *call) reply(status int, contentType string, pieces ...[]byte) error {
	if err := c.reauthorize(); err != nil {
		return err
	}
	own := sizeOf(pieces)
	for _, r := range c.shared {
		own -= r.encoded().Len()
	}
	if err := c.hold(own-c.reserved, maxReplyBytes); err != nil {
		return err
	}
	c.write(status, contentType, pieces...)
	return nil
}

func sizeOf(pieces [][]byte) (size int) {
	for _, piece := range pieces {
		size += len(piece)
	}
	return size
}

// suspendWriteTimeout lifts the server's WriteTimeout until the reply begins. That timeout counts
// from the start of the request, so it would drop the reply to a call that was allowed to take
// longer.
func (c *call) suspendWriteTimeout() {
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Time{})
}

// allowTransfer gives the caller transferTimeout to read what is written next.
func (c *call) allowTransfer() {
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(transferTimeout))
}

func (c *call) replyProblem(problem httpapi.Problem) {
	if err := c.reauthorize(); err != nil { // This may be why the call failed.
		problem = httpapi.ProblemOf(fault.With(err, problem.Applied))
	}
	header := c.w.Header()
	switch problem.Code {
	case api.Overloaded:
		header.Set("Retry-After", "1")
	case api.Unauthorized:
		header.Set("WWW-Authenticate", `Bearer realm="onceward"`)
	default:
	}
	c.write(problem.Status, httpapi.ProblemType, httpapi.Marshal(problem))
}

func (c *call) write(status int, contentType string, pieces ...[]byte) {
	size := sizeOf(pieces)
	c.setHeaders(status)
	c.w.Header().Set("Content-Type", contentType)
	c.w.Header().Set("Content-Length", strconv.Itoa(size))
	c.w.WriteHeader(status)
	c.transfer(pieces, size)
}

// setHeaders sets the headers that every reply has. It runs just before the reply, because a node
// can join its cluster while a call waits.
func (c *call) setHeaders(status int) {
	c.status = status
	if c.r.ContentLength != 0 && !c.bodyRead {
		// net/http waits for the unread body, so without a deadline anybody could hold a connection
		// open.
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
