package server

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/fault"
)

// A caller decides how slowly its body arrives and its reply is read. So all that
// requests hold is counted, and one that would pass the limit is refused at once.
const (
	// A request may hold this much without being counted, so that large ones cannot
	// starve it. The limit on connections bounds the sum.
	freeBytes = 16 << 10

	// Replies may go further than bodies, since their work has been done.
	maxBodyBytes  = 128 << 20
	maxReplyBytes = 256 << 20

	// transferTimeout bounds the transfer of what is counted.
	transferTimeout = 30 * time.Second

	// unreadTimeout bounds the wait for a body that is not wanted.
	unreadTimeout = time.Second
)

// memory is the bytes that all requests hold.
type memory struct{ held atomic.Int64 }

// hold counts size more bytes for the call, unless all would then be over limit.
func (c *call) hold(size int, limit int64) error {
	if c.free+size <= freeBytes {
		c.free += size
		return nil
	}
	if c.memory.held.Add(int64(size)) > limit {
		c.memory.held.Add(-int64(size))
		refusal := fault.New(api.Overloaded, "this node holds its limit of %d MiB of requests and replies; send less at once", limit>>20)
		return fault.With(refusal, cmp.Or(c.applied, api.AppliedNo))
	}
	c.held += size
	return nil
}

func (c *call) release() { c.memory.held.Add(-int64(c.held)) }

// body reads the request's. A length that is only claimed earns little memory.
func (c *call) body() ([]byte, error) {
	length := c.r.ContentLength
	if length > api.MaxBatchBytes {
		return nil, bodyTooLarge()
	}
	if length < 0 || length > freeBytes {
		_ = http.NewResponseController(c.w).SetReadDeadline(time.Now().Add(transferTimeout)) // a writer without deadlines has no connection
	}
	if length < 0 {
		length = api.MaxBatchBytes
	}
	var body []byte
	for {
		if len(body) == cap(body) {
			size := min(max(4*cap(body), freeBytes/2), int(length)+1) // one more, to see the end
			if err := c.hold(size-cap(body), maxBodyBytes); err != nil {
				return nil, err
			}
			body = append(make([]byte, 0, size), body...)
		}
		n, err := c.r.Body.Read(body[len(body):cap(body)])
		switch body = body[:len(body)+n]; {
		case len(body) > int(length):
			return nil, bodyTooLarge()
		case errors.Is(err, io.EOF):
			c.bodyRead = true
			return body, nil
		case err != nil:
			return nil, fault.Unavailable("body: could not be read: %w", err)
		}
	}
}

func bodyTooLarge() error {
	return fault.New(api.TooLarge, "body: over the limit of %d bytes", api.MaxBatchBytes)
}
