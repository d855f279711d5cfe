package mcphttp

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/guard/mcpguard"
)

const (
	// A client on stdio waits while a notification is sent, and kills us soon after it has left.
	notifyTimeout = 10 * time.Second
	closeTimeout  = time.Second

	// maxSchemas limits the input schemas that a Client remembers.
	maxSchemas = 100_000
)

// Client speaks HTTP for one MCP client that does not. It keeps the session if the revision has
// one, and adds the headers that the transport requires. It is safe for concurrent use.
type Client struct {
	server      Server
	credentials func() http.Header
	relay       Relay

	renewing  sync.Mutex // Held while an expired session is replaced.
	listeners sync.WaitGroup

	mu                sync.Mutex
	initialize        jsonobject.Object // The request that began the session.
	session, revision string
	stopListening     context.CancelFunc
	closed            bool
	schemas           map[string]jsonobject.Object // By tool, for the tools that put arguments in headers.
}

// NewClient returns a client that adds the headers from credentials to each request.
func NewClient(server Server, credentials func() http.Header, relay Relay) *Client {
	return &Client{server: server, credentials: credentials, relay: relay, stopListening: func() {}, schemas: map[string]jsonobject.Object{}}
}

// header returns the headers that every request has.
func (c *Client) header() http.Header {
	header := http.Header{"Accept": {"application/json, text/event-stream"}}
	maps.Copy(header, c.credentials())
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session != "" {
		header.Set(SessionHeader, c.session)
	}
	if c.revision != "" {
		header.Set(revisionHeader, c.revision)
	}
	return header
}

// Ask sends a request and returns its response. If the session has expired, Ask begins another, and
// sends the request again unless it is a tools/call.
func (c *Client) Ask(ctx context.Context, request jsonobject.Object) (jsonobject.Object, error) {
	method, params := request.Text("method"), request.Object("params")
	if method == "initialize" {
		return c.begin(ctx, request)
	}
	header := c.settledHeader()
	if method == "tools/call" && RevisionOf(request) >= mcpguard.SessionlessRevision {
		c.mu.Lock()
		schema := c.schemas[params.Text("name")]
		c.mu.Unlock()
		addParams(header, schema, params.Object("arguments"), 0)
	}
	answer, err := c.server.Ask(ctx, header, request, c.relay)
	expired := err != nil && answer.Status == http.StatusNotFound && header.Get(SessionHeader) != ""
	if expired && method != "tools/call" && c.renew(ctx, header.Get(SessionHeader)) == nil {
		answer, err = c.server.Ask(ctx, c.settledHeader(), request, c.relay)
	}
	if method == "tools/list" {
		c.remember(answer.Message.Object("result"))
	}
	return answer.Message, err
}

// settledHeader is header, but waits for a renewal, so that no request overtakes its handshake.
func (c *Client) settledHeader() http.Header {
	c.renewing.Lock()
	defer c.renewing.Unlock()
	return c.header()
}

// begin sends an initialize request, and adopts the session that the server gives.
func (c *Client) begin(ctx context.Context, request jsonobject.Object) (jsonobject.Object, error) {
	header := c.header()
	header.Del(SessionHeader)
	header.Del(revisionHeader)
	answer, err := c.server.Ask(ctx, header, request, c.relay)
	if result := answer.Message.Object("result"); result != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.initialize, c.session, c.revision = request, answer.Header.Get(SessionHeader), result.Text("protocolVersion")
	}
	return answer.Message, err
}

// renew repeats the client's handshake, unless another request has already replaced the session.
func (c *Client) renew(ctx context.Context, expired string) error {
	c.renewing.Lock()
	defer c.renewing.Unlock()
	c.mu.Lock()
	request, current := c.initialize, c.session
	c.mu.Unlock()
	if current != expired {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, notifyTimeout)
	defer cancel()
	if response, err := c.begin(ctx, request); !response.Has("result") {
		return errors.Join(errors.New("the server gave no new session"), err)
	}
	return c.Notify(jsonobject.Object{}.With("jsonrpc", "2.0").With("method", "notifications/initialized"))
}

// remember notes which of the listed tools put arguments in headers.
func (c *Client) remember(listing jsonobject.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, definition := range listing.List("tools") {
		tool, _ := jsonobject.Parse(definition)
		delete(c.schemas, tool.Text("name"))
		if bytes.Contains(definition, []byte("x-mcp-header")) && len(c.schemas) < maxSchemas {
			c.schemas[tool.Text("name")] = tool.Object("inputSchema")
		}
	}
}

// Notify sends a notification, or a response to a request of the server's. A client that has made no
// handshake cancels a request by ending its context, so its cancellations are not sent.
func (c *Client) Notify(message jsonobject.Object) error {
	header, method := c.header(), message.Text("method")
	if method == "notifications/cancelled" && header.Get(revisionHeader) == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), notifyTimeout)
	defer cancel()
	response, err := c.server.Do(ctx, http.MethodPost, mirrored(header, message), message.JSON())
	if err != nil {
		return err
	}
	_ = response.Body.Close()
	if response.StatusCode >= 400 {
		return &Rejection{Status: response.StatusCode}
	}
	if method == "notifications/initialized" {
		c.listen()
	}
	return nil
}

// listen opens the session's own stream, in place of any earlier one.
func (c *Client) listen() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	c.stopListening()
	c.stopListening = cancel
	c.listeners.Go(func() { (&stream{relay: c.relay}).listen(ctx, c.server, c.header) })
}

// Close ends the session. The client's requests must have ended.
func (c *Client) Close() {
	c.mu.Lock()
	c.closed = true
	c.stopListening()
	c.mu.Unlock()
	c.listeners.Wait()
	if header := c.header(); header.Get(SessionHeader) != "" {
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		// If this fails, the server lets the session expire.
		if response, err := c.server.Do(ctx, http.MethodDelete, header, nil); err == nil {
			_ = response.Body.Close()
		}
	}
}
