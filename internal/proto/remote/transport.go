package remote

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/stream"
)

// NewTransport returns an HTTP transport for endpoints. It uses no proxy. With any other transport,
// an endpoint sends only plain requests, and opens no stream.
func NewTransport(dial func(ctx context.Context, network, address string) (net.Conn, error)) stream.Transport {
	return stream.Transport{Transport: &http.Transport{
		DialContext:         dial,
		MaxIdleConnsPerHost: 64,
		IdleConnTimeout:     time.Minute, // The server's is longer, so it never closes a connection that we are reusing.
		DisableCompression:  true,
		WriteBufferSize:     64 << 10,
		ReadBufferSize:      64 << 10,
	}}
}

// NewTCPTransport returns a transport that dials TCP. It calls config for each TLS connection, and
// config may return nil.
func NewTCPTransport(config func() *tls.Config) stream.Transport {
	dialer := &net.Dialer{Timeout: api.DefaultTimeout}
	transport := NewTransport(dialer.DialContext)
	transport.DialTLSContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := (&tls.Dialer{NetDialer: dialer, Config: config()}).DialContext(ctx, network, address)
		switch {
		case err == nil || fault.FailedToDial(err):
			return conn, err
		case errors.As(err, new(tls.RecordHeaderError)):
			err = errors.New("it does not serve TLS")
		}
		return nil, &net.OpError{Op: "dial", Net: network, Err: err} // Like a failed dial, a failed handshake has sent no request.
	}
	return transport
}

// dialTrace tells whether a request is still waiting for its first connection. A request that is
// given up then, because its node ignores the dial, has certainly had no effect. Its error does not
// show that, since it is only the context's.
type dialTrace struct{ asked, got atomic.Bool }

func (d *dialTrace) neverConnected() bool { return d.asked.Load() && !d.got.Load() }

// watch returns the context for the request. Go's transport reports a connection before it writes to
// it, on the goroutine of the request (Go 1.26, net/http/transport.go:1565). Another transport might
// send the request after it has returned, so it is not asked.
func (d *dialTrace) watch(ctx context.Context, transport http.RoundTripper) context.Context {
	switch transport.(type) {
	case *http.Transport, stream.Transport:
		return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
			GetConn: func(string) { d.asked.Store(true) },
			GotConn: func(httptrace.GotConnInfo) { d.got.Store(true) },
		})
	}
	return ctx
}
