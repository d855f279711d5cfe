package server

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/fault"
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

	// A result is held, and so are the encoder's buffer, which grows by doubling, and
	// the reply. In those two it may be base64.
	encodingFactor = 5

	// transferTimeout bounds the transfer of a reply, and of a body that is counted.
	transferTimeout = 30 * time.Second

	// unreadTimeout bounds the wait for a body that is not wanted.
	unreadTimeout = time.Second
)

// memory is the bytes that all requests hold.
type memory struct{ held atomic.Int64 }

// counted is the part that counts, of what one request holds.
func counted(size int) int64 { return int64(max(size-freeBytes, 0)) }

// hold adds size bytes to what the call holds, unless all would then be over limit.
// A negative size gives some back.
func (c *call) hold(size int, limit int64) error {
	if more := counted(c.held+size) - counted(c.held); more != 0 && c.memory.held.Add(more) > limit && more > 0 {
		c.memory.held.Add(-more)
		refusal := fault.New(api.Overloaded, "this node holds its limit of %d MiB of requests and replies; send less at once", limit>>20)
		return fault.With(refusal, cmp.Or(c.applied, api.AppliedNo))
	}
	c.held += size
	return nil
}

func (c *call) release() { _ = c.hold(-c.held, 0) }

// reserve holds what it takes to encode this many bytes of records, until the reply
// takes its place. So no work goes into a large reply that there is no room for.
func (c *call) reserve(size int) error {
	if size <= freeBytes {
		return nil
	}
	c.reserved = size * encodingFactor
	return c.hold(c.reserved, maxReplyBytes)
}

// bulk is the size of what may be large in a record, though the request was small.
func bulk(r *api.Record) int { return len(r.Result) + len(r.Note) }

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
			return body, c.reauthorize()
		case err != nil:
			return nil, fault.Unavailable("body: could not be read: %w", err)
		}
	}
}

func bodyTooLarge() error {
	return fault.New(api.TooLarge, "body: over the limit of %d bytes", api.MaxBatchBytes)
}
