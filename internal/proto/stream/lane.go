package stream

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"
)

const (
	// A lane opens a stream once so many plain requests have succeeded. So a command that makes one
	// call opens none, and clients do not keep reconnecting to a node that is in trouble.
	firstPlain, plainAfterFailure = 2, 8

	// plainAfterRefusal applies where there are no streams, as behind some proxies. That seldom changes.
	plainAfterRefusal = 1000

	openTimeout = 5 * time.Second

	// openPatience is how long a waiting lookup waits for its stream, before it goes as plain HTTP.
	openPatience = 500 * time.Millisecond
)

// Transport sends a request over the stream of its [Lane], if it has a lane and that has a stream.
// It sends all others as plain HTTP.
type Transport struct{ *http.Transport }

type laneKey struct{}

// RoundTrip implements [http.RoundTripper]. It never sends a request twice.
func (t Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	lane, ok := r.Context().Value(laneKey{}).(*Lane)
	if !ok || r.ContentLength > maxRequestBytes {
		return t.Transport.RoundTrip(r)
	}
	if c := lane.stream(t.Transport, r); c != nil {
		if resp, err := c.roundTrip(r, lane.path); !errors.Is(err, errNotSent) {
			return resp, err
		}
	}
	resp, err := t.Transport.RoundTrip(r)
	if err == nil && resp.StatusCode == http.StatusOK {
		lane.notePlain()
	}
	return resp, err
}

// Lane is one kind of request to one node, with a stream of its own. A reply waits for those that
// are being written ahead of it, so requests that must not wait for each other need separate lanes.
//
// A stream is opened in the background, while the requests go on as plain HTTP. So whatever keeps a
// client from a node is met, and explained, by a plain request.
type Lane struct {
	url, path string
	waits     bool

	// afterFailure is what plain is set to when a stream has ended, or its node is not there.
	afterFailure int

	life context.Context
	end  context.CancelFunc

	mu      sync.Mutex
	conn    *conn
	opening chan struct{} // It is closed when the attempt ends, and nil if none is under way.
	plain   int           // This many more plain requests must succeed before the next attempt.
}

// NewLane returns a lane for requests to a path of the node at url. A request whose context ends
// while it is being written breaks the stream, so the requests must not carry a caller's context.
func NewLane(url, path string) *Lane {
	l := &Lane{url: url, path: path, plain: firstPlain, afterFailure: plainAfterFailure}
	l.life, l.end = context.WithCancel(context.Background())
	return l
}

// NewWaitLane returns a lane for lookups that wait, which their callers may abandon at any time.
// Each would hold a connection for long, so they wait for a stream wherever the node offers one.
func NewWaitLane(url, path string) *Lane {
	l := NewLane(url, path)
	l.waits, l.plain, l.afterFailure = true, 0, 0
	return l
}

// Carry returns the context for a request that is to use the lane.
func (l *Lane) Carry(ctx context.Context) context.Context {
	return context.WithValue(ctx, laneKey{}, l)
}

// Close ends the lane's streams, and the requests on them.
func (l *Lane) Close() { l.end() }

func (l *Lane) notePlain() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.plain = max(l.plain-1, 0)
}

// stream returns the stream for r, or nil if there is none yet.
func (l *Lane) stream(plain *http.Transport, r *http.Request) *conn {
	c, opening := l.state(plain, r)
	if opening != nil && l.waits {
		select {
		case <-opening:
			l.mu.Lock()
			defer l.mu.Unlock()
			return l.conn
		case <-time.After(openPatience):
		case <-r.Context().Done():
		}
	}
	return c
}

// state returns the stream, or the attempt to open one. It starts an attempt if one is due.
func (l *Lane) state(plain *http.Transport, r *http.Request) (*conn, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn != nil && !l.conn.usable() {
		l.conn, l.plain = nil, l.afterFailure
	}
	if l.conn == nil && l.opening == nil && l.plain == 0 && l.life.Err() == nil {
		l.opening = make(chan struct{})
		go l.run(plain, http.Header{"Authorization": r.Header.Values("Authorization")})
	}
	return l.conn, l.opening
}

// run opens a stream, and reads its replies until it ends.
func (l *Lane) run(plain *http.Transport, header http.Header) {
	ctx, cancel := context.WithTimeout(l.life, openTimeout)
	// A redirect would take the token and the calls to an address that the user never gave.
	client := &http.Client{Transport: plain, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	ws, resp, err := websocket.Dial(ctx, l.url+Path, &websocket.DialOptions{HTTPClient: client, HTTPHeader: header}) //nolint:bodyclose // Dial closes it.
	cancel()

	var c *conn
	l.mu.Lock()
	switch {
	case err == nil:
		c = newConn(l.life, ws, l.waits)
	case resp == nil || resp.StatusCode == http.StatusServiceUnavailable:
		l.plain = l.afterFailure
	default:
		l.plain = plainAfterRefusal
	}
	close(l.opening)
	l.conn, l.opening = c, nil
	l.mu.Unlock()

	if c != nil {
		c.readReplies()
	}
}
