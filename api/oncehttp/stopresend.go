package oncehttp

import (
	"context"
	"errors"
	"net"
	"net/http/httptrace"
	"slices"
	"sync"
	"time"
)

// resendHeaders are the headers that make Go's transport resend a request with no body when a
// reused connection breaks, although the server may have acted on it. A handler that forwards its
// request, as httputil.ReverseProxy does, passes such a header on.
//
// This file is a workaround for that behaviour. See Request.isReplayable in Go 1.26.8
// (net/http/request.go:1543), which cites https://golang.org/issue/19943.
var resendHeaders = []string{"Idempotency-Key", "X-Idempotency-Key"}

// resendStopper watches the requests that are sent under a handler's context, and makes the
// transport's automatic resend fail. The handler then sees an error, as it would for a request with
// a body.
//
// The guard does not own the transport, so all that it can do is close the connection that a resend
// is about to use.
type resendStopper struct {
	mu       sync.Mutex
	reused   net.Conn // The last request's connection, if it was reused and no response has begun.
	keyed    bool     // The last request has one of resendHeaders.
	stopping bool     // A resend was stopped on a reused connection, so the transport will try another.
}

// withoutResends returns a context under which Go's transport does not resend requests.
func withoutResends(ctx context.Context) context.Context {
	s := new(resendStopper)
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: s.gotConn,
		WroteHeaderField: func(name string, values []string) {
			s.mu.Lock()
			defer s.mu.Unlock()
			// HTTP/2 reports names in lower case, so they never match. That is intended, since
			// HTTP/2 resends only a request that the server has refused.
			s.keyed = s.keyed || slices.Contains(resendHeaders, name)
			// The guard's request has no body, so this is one that the handler built itself.
			if name == "Content-Length" && values[0] != "0" {
				s.reused = nil
			}
		},
		GotFirstResponseByte: func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.reused = nil
		},
	})
}

// gotConn closes the connection that the transport has just picked, if it is for a resend.
func (s *resendStopper) gotConn(got httptrace.GotConnInfo) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The transport closes a broken connection before it resends, and SetWriteDeadline fails on a
	// closed connection. The transport sets no deadlines, so clearing one does no harm.
	broken := s.reused != nil && s.keyed && errors.Is(s.reused.SetWriteDeadline(time.Time{}), net.ErrClosed)
	s.reused, s.keyed = nil, false
	switch {
	case broken || s.stopping:
		_ = got.Conn.Close()
		s.stopping = got.Reused // The transport gives up only when a new connection fails.
	case got.Reused:
		s.reused = got.Conn
	}
}
