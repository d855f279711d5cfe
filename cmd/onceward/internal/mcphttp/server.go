// Package mcphttp is the client side of MCP's streamable HTTP transport, for the revisions
// 2026-07-28 and 2025-11-25. It passes messages on as JSON, without decoding them into types.
//
// It sends each request at most once, and its error wraps [ErrNotRun] only if the server cannot
// have acted. The transport of go-sdk v1.9.1 promises neither. It follows redirects by default,
// gives the same error for a refused connection as for one that broke after the request was sent
// (mcp/streamable.go:2544), and hides the status and the headers of a refusal (line 2816), which a
// caller needs for an authorization challenge.
package mcphttp

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/guard/mcpguard"
)

const (
	connectTimeout = 10 * time.Second

	// MaxMessageBytes limits one message from a server.
	MaxMessageBytes = 64 << 20
)

var (
	// ErrNotRun is wrapped in the error for a request that was not sent, or that the server turned
	// away before running it.
	ErrNotRun = errors.New("the request was not run")

	errTooLarge = fmt.Errorf("a message is over the limit of %d bytes", MaxMessageBytes)
)

// Server is the endpoint of a remote server.
type Server struct {
	url       url.URL
	transport *http.Transport
}

// NewServer returns the server at endpoint.
//
// Each request gets a new HTTP/1.1 connection. Go's transport may resend a request when a reused
// connection breaks, and never does on a new one (Go 1.26.8, net/http/transport.go:832).
func NewServer(endpoint *url.URL) Server {
	transport := &http.Transport{
		DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:        &tls.Config{ClientSessionCache: tls.NewLRUClientSessionCache(1)},
		TLSHandshakeTimeout:    connectTimeout,
		DisableKeepAlives:      true,
		DisableCompression:     true,
		MaxResponseHeaderBytes: 64 << 10,
		Protocols:              new(http.Protocols),
	}
	transport.Protocols.SetHTTP1(true)
	return Server{*endpoint, transport}
}

// At returns s with another path.
func (s Server) At(path string) Server {
	s.url.Path, s.url.RawPath = path, ""
	return s
}

// Do sends one HTTP request. A redirect is an error: following it would send the request again, and
// a client that was given it would go round the guard. The errors leave out the URL, since its path
// may hold a secret.
func (s Server) Do(ctx context.Context, method string, header http.Header, body []byte) (*http.Response, error) {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	request, err := http.NewRequestWithContext(ctx, method, s.url.String(), bytes.NewReader(body))
	if err != nil {
		return nil, ErrNotRun
	}
	request.Header = header.Clone()
	if len(body) > 0 {
		// A charset of the caller's choice could make the server read another message than we did.
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := s.transport.RoundTrip(request)
	switch {
	case err != nil && !connected.Load():
		return nil, fmt.Errorf("%w: %w", ErrNotRun, err)
	case err != nil:
		return nil, err
	case response.StatusCode < 200 || response.StatusCode/100 == 3 && response.StatusCode != http.StatusNotModified:
		_ = response.Body.Close()
		return nil, fmt.Errorf("the server answered with HTTP %d, and redirects are not followed; --upstream must be its exact URL", response.StatusCode)
	}
	return response, nil
}

// Relay receives each request and notification that a server sends on a stream, as one line and
// parsed. Both are nil for a keep-alive.
type Relay func(line []byte, message jsonobject.Object)

// Answer is the JSON-RPC response to a request, with the HTTP status and header that it came with.
type Answer struct {
	Message jsonobject.Object
	Status  int
	Header  http.Header
}

// Ask sends request once, with header and the headers that mirror its body, and waits for the
// response. If the server refuses the request at the level of HTTP, the error is a [*Rejection].
func (s Server) Ask(ctx context.Context, header http.Header, request jsonobject.Object, relay Relay) (Answer, error) {
	response, err := s.Do(ctx, http.MethodPost, mirrored(header, request), request.JSON())
	if err != nil {
		return Answer{}, err
	}
	defer response.Body.Close()
	answer, id := Answer{Status: response.StatusCode, Header: response.Header}, mcpguard.NameOf(request.Get("id"))
	if isStream(response) {
		events := stream{relay: relay, awaited: id}
		if answer.Message, err = events.read(response.Body); answer.Message != nil || events.lastID == "" || errors.Is(err, errTooLarge) {
			return answer, err
		}
		if session := response.Header.Get(SessionHeader); session != "" { // The request may have begun a session.
			header = header.Clone()
			header.Set(SessionHeader, session)
		}
		answer.Message, err = events.resume(ctx, s, header)
		return answer, err
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, MaxMessageBytes+1))
	if len(body) > MaxMessageBytes {
		return answer, errTooLarge
	} else if err != nil && answer.Status != http.StatusUnauthorized { // The rest may have been a tool's answer.
		return answer, fmt.Errorf("the server's response broke off: %w", err)
	}
	_, message := parseLine(body)
	answered := responds(message, id)
	if rejection := rejectionOf(response, body, message, answered); rejection != nil {
		return answer, rejection
	}
	if !answered {
		return answer, fmt.Errorf("the server answered with HTTP %d, but with no response to the request", answer.Status)
	}
	answer.Message = message
	return answer, nil
}

func isStream(response *http.Response) bool {
	kind, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	return response.StatusCode == http.StatusOK && kind == "text/event-stream"
}

// responds reports whether message is the response to the request whose id has this name.
func responds(message jsonobject.Object, id string) bool {
	return id != "" && !message.Has("method") && mcpguard.NameOf(message.Get("id")) == id
}
