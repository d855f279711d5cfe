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

// resendHeaders make Go's transport resend a request with no body when a reused
// connection breaks, though the server may have acted (Request.isReplayable, Go 1.26).
// A handler that forwards its request, as httputil.ReverseProxy does, sends just such a one.
var resendHeaders = []string{"Idempotency-Key", "X-Idempotency-Key"}

// resendStopper watches the requests that are sent under a handler's context, and
// makes the transport's own resend fail. The handler then sees the error, as it would
// have for a request with a body.
//
// The guard does not own the transport, so all that it can do is close the
// connection that a resend is about to use.
type resendStopper struct {
	mu       sync.Mutex
	reused   net.Conn // that of the last request, if it was reused and has had no answer
	keyed    bool     // The last request has one of resendHeaders.
	stopping bool     // A resend is looking for a connection.
}

func withoutResends(ctx context.Context) context.Context {
	s := new(resendStopper)
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: s.gotConn,
		WroteHeaderField: func(name string, values []string) {
			s.mu.Lock()
			defer s.mu.Unlock()
			// HTTP/2 gives names in lower case, and resends only what the server has refused.
			s.keyed = s.keyed || slices.Contains(resendHeaders, name)
			if name == "Content-Length" && values[0] != "0" { // It is the handler's own request.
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

func (s *resendStopper) gotConn(got httptrace.GotConnInfo) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The transport closes a broken connection before it resends. It sets no deadlines.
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
