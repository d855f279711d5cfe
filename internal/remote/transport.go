package remote

import (
	"context"
	"net"
	"net/http"
	"time"
)

// NewTransport returns an HTTP transport for endpoints. It uses no proxy.
func NewTransport(dial func(ctx context.Context, network, address string) (net.Conn, error)) *http.Transport {
	return &http.Transport{
		DialContext:         dial,
		MaxIdleConnsPerHost: 64,
		IdleConnTimeout:     time.Minute, // shorter than the server's, so that it is not raced
		TLSHandshakeTimeout: 5 * time.Second,
		DisableCompression:  true,
		WriteBufferSize:     64 << 10,
		ReadBufferSize:      64 << 10,
	}
}
