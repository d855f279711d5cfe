package stream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/onceward/onceward/internal/base/buffers"
	"github.com/onceward/onceward/internal/proto/httpapi"
)

// errNotSent means that the stream did not take a request, and has left its body unread.
var errNotSent = errors.New("the request was not sent")

// conn is the client's end of a stream.
//
// A stream that is in doubt is retired: it takes no more requests, and closes after the last one. It
// needs no pings, because every request has a timeout.
type conn struct {
	ws         *websocket.Conn
	writeApart bool // The writing of a request must outlast its context.

	life context.Context
	end  context.CancelCauseFunc

	mu      sync.Mutex
	lastID  uint64
	pending map[uint64]chan<- *http.Response
	heard   time.Time // when the stream was opened, or last had a reply
	retired bool
}

func newConn(life context.Context, ws *websocket.Conn, writeApart bool) *conn {
	ws.SetReadLimit(httpapi.MaxReplyBytes)
	c := &conn{ws: ws, writeApart: writeApart, pending: map[uint64]chan<- *http.Response{}, heard: time.Now()}
	c.life, c.end = context.WithCancelCause(life)
	return c
}

// roundTrip sends r to path and waits for its reply. After any error but [errNotSent], the node may
// have the request.
func (c *conn) roundTrip(r *http.Request, path string) (*http.Response, error) {
	ctx, replies := r.Context(), make(chan *http.Response, 1)
	id, ok := c.register(replies)
	if !ok {
		return nil, errNotSent
	}
	defer c.unregister(ctx, id, time.Now())
	request, ok := message{id: id, subject: path, header: r.Header}.head(int(min(r.ContentLength, maxRequestBytes)))
	if !ok || int64(len(request))+r.ContentLength > maxRequestBytes || ctx.Err() != nil {
		return nil, errNotSent
	}
	defer r.Body.Close()
	request = append(request, make([]byte, r.ContentLength)...)
	if _, err := io.ReadFull(r.Body, request[int64(len(request))-r.ContentLength:]); err != nil {
		return nil, err
	}

	if c.writeApart {
		go c.write(context.Background(), request)
	} else {
		c.write(ctx, request)
	}
	select {
	case reply := <-replies:
		return reply, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-c.life.Done():
		if len(replies) > 0 { // The node answered, and then closed the stream.
			return <-replies, nil
		}
		return nil, fmt.Errorf("its stream has ended: %w", context.Cause(c.life))
	}
}

func (c *conn) write(ctx context.Context, request []byte) {
	if err := c.ws.Write(ctx, websocket.MessageBinary, request); err != nil {
		c.end(err)
	}
}

// readReplies passes each reply to its request, until the stream ends.
func (c *conn) readReplies() {
	context.AfterFunc(c.life, func() { _ = c.ws.CloseNow() })
	for {
		id, reply, err := c.readReply() //nolint:bodyclose // The request's caller closes it.
		if err != nil {
			c.end(err)
			return
		}
		c.deliver(id, reply)
	}
}

func (c *conn) readReply() (id uint64, _ *http.Response, _ error) {
	_, r, err := c.ws.Reader(context.Background())
	if err != nil {
		return 0, nil, err
	}
	data := buffers.Get()
	if _, err := data.ReadFrom(r); err != nil {
		return 0, nil, err
	}
	m, err := decode(data.Bytes())
	data.Next(data.Len() - len(m.body))
	status, _ := strconv.Atoi(m.subject) // The caller takes zero for a reply that it cannot read.
	return m.id, &http.Response{StatusCode: status, Header: m.header, ContentLength: int64(len(m.body)), Body: &replyBody{data}}, err
}

// replyBody gives its buffer back when it is closed.
type replyBody struct{ data *bytes.Buffer }

func (b *replyBody) Read(p []byte) (int, error) {
	if b.data == nil {
		return 0, http.ErrBodyReadAfterClose
	}
	return b.data.Read(p)
}

func (b *replyBody) Close() error {
	if b.data != nil {
		buffers.Put(b.data)
		b.data = nil
	}
	return nil
}

func (c *conn) deliver(id uint64, reply *http.Response) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.heard = time.Now()
	// A load balancer sends no new request to a node that is unavailable, but it cannot move a stream.
	c.retireIf(id == closingID || reply.StatusCode == http.StatusServiceUnavailable)
	select {
	case c.pending[id] <- reply:
	default: // Its caller has left.
	}
}

func (c *conn) register(replies chan<- *http.Response) (id uint64, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.retired || c.life.Err() != nil {
		return 0, false
	}
	c.lastID++
	c.pending[c.lastID] = replies
	return c.lastID, true
}

// unregister retires the stream if the request ran out of time, and nothing has come since it began.
func (c *conn) unregister(ctx context.Context, id uint64, began time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.pending, id)
	c.retireIf(errors.Is(ctx.Err(), context.DeadlineExceeded) && !c.heard.After(began))
}

// usable reports whether the stream still takes requests.
func (c *conn) usable() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.retireIf(c.life.Err() != nil || time.Since(c.heard) > idleTimeout/2)
	return !c.retired
}

// retireIf also closes a retired stream that has no requests left. The caller holds c.mu.
func (c *conn) retireIf(inDoubt bool) {
	c.retired = c.retired || inDoubt
	if c.retired && len(c.pending) == 0 {
		c.end(nil)
	}
}
