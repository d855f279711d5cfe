package server

import (
	"cmp"
	"errors"
	"hash/maphash"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/relay"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/wire"
)

// A caller decides how slowly its body arrives and its reply is read, and could use that to fill
// the node's memory. So the bytes that all requests hold are counted, and a request that would pass
// the limit is refused at once.
const (
	// A request may hold this much without being counted, so that large requests cannot starve
	// small ones. The limit on connections bounds the total.
	freeBytes = 16 << 10

	// Replies have a higher limit than bodies, because their work has already been done.
	maxBodyBytes  = 128 << 20
	maxReplyBytes = 256 << 20

	// One tenant's flood must not shut out the rest. So past the limit on bodies, an access token that
	// holds little still has room, up to a higher limit.
	modestBytes, maxModestBytes = 16 << 20, 192 << 20

	// Encoding a reply takes up to this multiple of its records' size. Memory holds the records,
	// the encoder's buffer, which grows by doubling, and the reply. The last two may be in base64.
	encodingFactor = 5

	// maxExtraBytes is the most that the actors and the traceparents add to a batch that a follower forwards.
	maxExtraBytes = api.MaxBatchOps * 3 * api.MaxActorBytes

	// transferTimeout bounds the transfer of a reply, and of a body that is counted.
	transferTimeout = 30 * time.Second

	// unreadTimeout bounds the wait for a body that is not wanted.
	unreadTimeout = time.Second
)

// memory counts the bytes that all requests hold.
type memory struct {
	held    atomic.Int64
	byToken [256]atomic.Int64 // The tokens' names are hashed to these, so a few may share one.
	results sharedResults
}

var tokenSeed = maphash.MakeSeed()

// add counts more bytes, and reports whether they fit within limit. A negative number always fits.
func (m *memory) add(more, limit int64) bool {
	if more != 0 && m.held.Add(more) > limit && more > 0 {
		m.held.Add(-more)
		return false
	}
	return true
}

// counted returns how many of a request's size bytes count towards the limit.
func counted(size int) int64 { return int64(max(size-freeBytes, 0)) }

// hold adds size bytes to what the call holds, unless the total of all calls would then be over
// limit. A negative size gives bytes back.
func (c *call) hold(size int, limit int64) error {
	more, room := counted(c.held+size)-counted(c.held), limit
	if more > 0 && c.ofToken == nil && c.permissions.Name != "" {
		c.ofToken = &c.memory.byToken[maphash.String(tokenSeed, c.permissions.Name)%uint64(len(c.memory.byToken))]
	}
	if c.ofToken != nil && c.ofToken.Load()+more <= modestBytes {
		room = max(limit, maxModestBytes)
	}
	if !c.memory.add(more, room) {
		return c.overloaded(limit)
	}
	if c.held += size; c.ofToken != nil {
		c.ofToken.Add(more)
	}
	return nil
}

func (c *call) overloaded(limit int64) error {
	refusal := fault.New(api.Overloaded, "this node holds its limit of %d MiB of requests and replies; send less at once", limit>>20)
	return fault.With(refusal, cmp.Or(c.applied, api.AppliedNo))
}

func (c *call) release() {
	_ = c.hold(-c.held, 0)
	for _, r := range c.shared {
		c.memory.unuse(r)
	}
}

// reserve holds the memory that it takes to encode count records, until the encoded reply replaces
// it. This way no work goes into a large reply for which there is no room. It returns the size of
// the records.
func (c *call) reserve(count int, record func(i int) *api.Record) (size int, _ error) {
	bulk := 0 // These are the fields that can make a record large although its request was small.
	for i := range count {
		r := record(i)
		size += wire.RecordSize(r)
		bulk += len(r.Note)
		if c.shared[i] == nil {
			bulk += len(r.Result)
		}
	}
	if bulk > freeBytes {
		c.reserved = bulk * encodingFactor
	}
	return size, c.hold(c.reserved, maxReplyBytes)
}

// body reads the request's body. The buffer grows as the bytes arrive, so a caller cannot take
// memory merely by sending a large Content-Length.
func (c *call) body() ([]byte, error) {
	length := c.r.ContentLength
	if length > api.MaxBatchBytes && (length > api.MaxBatchBytes+maxExtraBytes || !relay.IsPeer(c.ctx)) {
		return nil, bodyTooLarge()
	}
	if length < 0 || length > freeBytes {
		_ = http.NewResponseController(c.w).SetReadDeadline(time.Now().Add(transferTimeout)) // It fails only if there is no connection.
	}
	if length < 0 {
		length = api.MaxBatchBytes
	}
	// A buffer that is outgrown is wasted, so a large body goes from a small one to a middling one.
	first := freeBytes
	if length > freeBytes {
		first = freeBytes / 4
	}
	var body []byte
	for next := first; ; {
		if len(body) == cap(body) {
			size := min(next, int(length)+1) // The extra byte lets us see the end.
			next = 4 * max(size, freeBytes)
			if err := c.hold(size-cap(body), maxBodyBytes); err != nil {
				return nil, err
			}
			if size > chunkBytes {
				c.work.transfers.Pass(size)
			}
			body = append(make([]byte, 0, size), body...)
		}
		n, err := c.r.Body.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		switch {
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
