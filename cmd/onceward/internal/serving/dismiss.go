package serving

import (
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/base/backoff"
)

const (
	// linger is how long a stopping server keeps a connection open in case a request is on its way.
	linger = 500 * time.Millisecond

	drainPoll = 5 * time.Millisecond
)

// callers sends a server's callers away before it shuts down, so that none loses a request.
//
// [http.Server.Shutdown] alone closes a connection between two requests, though its caller may be
// sending the next, and drops a request that it has just read (Go 1.26, net/http/server.go, after
// readRequest in conn.serve). The caller then gets a reset, and cannot know whether its request was
// applied. HTTP/1.1 has only one way to end a connection safely, which is to say so in a reply.
type callers struct {
	open       atomic.Int32              // how many connections there are
	quietSince atomic.Pointer[time.Time] // nil until dismiss, and renewed whenever a connection falls idle
}

type connKey struct{}

// watchCallers sets the server's ConnState hook, which also calls track, and wraps its handler.
//
// The server forgets a connection that is hijacked, as for a stream. Here it counts as being served
// until its handler returns, and track is then told that it has closed.
func watchCallers(srv *http.Server, track func(net.Conn, http.ConnState)) *callers {
	c, handler := new(callers), srv.Handler
	var hijacked sync.Map
	srv.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, conn)
	}
	srv.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if c.quietSince.Load() != nil {
			w.Header().Set("Connection", "close")
		}
		defer func() {
			conn := r.Context().Value(connKey{}).(net.Conn)
			if _, was := hijacked.LoadAndDelete(conn); was {
				srv.ConnState(conn, http.StateClosed)
			}
		}()
		handler.ServeHTTP(w, r)
	})
	srv.ConnState = func(conn net.Conn, state http.ConnState) {
		track(conn, state)
		switch {
		case state == http.StateNew:
			c.open.Add(1)
		case state == http.StateHijacked:
			hijacked.Store(conn, true)
		case state == http.StateClosed:
			c.open.Add(-1)
		case state == http.StateIdle && c.quietSince.Load() != nil:
			c.quietSince.Store(new(time.Now()))
		}
	}
	return c
}

// dismiss makes each later request the last on its connection. It waits until the connections have
// closed, or those that are idle have been silent for [linger], or ctx ends.
func (c *callers) dismiss(ctx context.Context) {
	c.quietSince.Store(new(time.Now()))
	for c.open.Load() > 0 && time.Since(*c.quietSince.Load()) < linger && ctx.Err() == nil {
		backoff.Sleep(ctx, drainPoll)
	}
}
