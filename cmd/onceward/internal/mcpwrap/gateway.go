package mcpwrap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/cmd/onceward/internal/mcphttp"
	"github.com/onceward/onceward/cmd/onceward/internal/serving"
	"github.com/onceward/onceward/internal/guard/mcpguard"
)

const (
	// MaxRequests is the most HTTP requests that are served at once, open streams included.
	MaxRequests = 1024

	// A request's body may exceed the limit on a call's arguments by extraBodyBytes, and must
	// arrive within bodyTimeout.
	extraBodyBytes = 4 << 20
	bodyTimeout    = time.Minute
)

// HTTPConfig describes a guard that serves HTTP.
type HTTPConfig struct {
	Upstream    *url.URL // The guard serves the same path.
	MaxRequests int

	Scope        func(*http.Request) (string, error)
	ScopeHeaders []string // The headers that Scope reads.

	// Origins lists the web pages that may call. Hosts lists the names, other than those of
	// loopback, under which a loopback port may be called.
	Origins, Hosts []string
}

// gateway is a reverse proxy that intercepts tools/list and tools/call. It has no sessions of its
// own: their ids, the credentials and the server's challenges pass through it.
type gateway struct {
	HTTPConfig
	*interceptor
	server   mcphttp.Server
	slots    chan struct{}
	streams  chan struct{} // Streams may take only three quarters of the slots, or idle clients could starve every call.
	stopping context.Context
	calls    sync.Map // A set of *exchange: the intercepted requests that are being answered.
}

// Serve guards the upstream for the clients that call on listener. Once ctx ends, it lets the
// guarded calls finish and returns.
func Serve(ctx context.Context, guard *mcpguard.Guard, listener net.Listener, c HTTPConfig) error {
	g := &gateway{
		HTTPConfig: c, interceptor: newInterceptor(guard), server: mcphttp.NewServer(c.Upstream),
		slots: make(chan struct{}, c.MaxRequests), streams: make(chan struct{}, c.MaxRequests*3/4), stopping: ctx,
	}
	var sweeper sync.WaitGroup
	sweeper.Go(func() { guard.KeepSweeping(g.listening) })
	defer sweeper.Wait()
	defer g.close()
	longest := listTimeout + max(cmp.Or(guard.Wait, once.DefaultWait), 0) + guard.Timeout + writeTimeout
	return serving.Foreground(ctx, &http.Server{Handler: g, ReadTimeout: bodyTimeout, MaxHeaderBytes: 64 << 10}, listener, longest, guard.Logger)
}

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if status, why := g.check(r); status != 0 {
		if status == http.StatusMethodNotAllowed {
			w.Header().Set("Allow", "GET, POST, DELETE, OPTIONS")
		}
		refuse(w, status, nil, failure(codeInvalidRequest, why))
		return
	}
	if !admit(w, g.slots, "requests") {
		return
	}
	defer func() { <-g.slots }()
	switch r.Method {
	case http.MethodPost:
		g.post(w, r)
	case http.MethodDelete:
		// A server stops the tools of a session that ends, which would leave their keys in doubt.
		for x := range g.callsOf(r) {
			<-x.done
		}
		ctx, cancel := context.WithTimeout(g.listening, listTimeout) // The client may have left by now.
		defer cancel()
		g.pass(w, r.WithContext(ctx), nil)
	default:
		if r.Method == http.MethodGet && r.URL.Path == g.path() {
			g.passStream(w, r, nil)
		} else {
			g.pass(w, r, nil)
		}
	}
}

// admit takes one of slots, or else refuses the request and reports false.
func admit(w http.ResponseWriter, slots chan struct{}, what string) bool {
	select {
	case slots <- struct{}{}:
		return true
	default:
		w.Header().Set("Retry-After", "1")
		refuse(w, http.StatusServiceUnavailable, nil, failure(codeInternalError, fmt.Sprintf("nothing was run: %d %s are open, which is the limit", cap(slots), what)))
		return false
	}
}

// post routes a message from a client.
func (g *gateway) post(w http.ResponseWriter, r *http.Request) {
	limit := int64(g.guard.MaxArgumentBytes) + extraBodyBytes
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if errors.As(err, new(*http.MaxBytesError)) {
		refuse(w, http.StatusRequestEntityTooLarge, nil, failure(codeInvalidRequest, fmt.Sprintf("nothing was run: the body is over the limit of %d bytes", limit)))
		return
	}
	message, invalid := mcphttp.ParseStrict(body)
	if err := cmp.Or(err, invalid); err != nil {
		refuse(w, http.StatusBadRequest, nil, failure(codeInvalidRequest, "nothing was run: "+err.Error()))
		return
	}
	if err := mcphttp.CheckHeaders(r.Header, message); err != nil {
		refuse(w, http.StatusBadRequest, message, failure(mcphttp.CodeHeaderMismatch, "nothing was run: "+err.Error()))
		return
	}
	switch message.Text("method") {
	case "tools/call", "tools/list":
		if message.Has("id") && g.intercept(w, r, message) {
			return
		}
	case "subscriptions/listen":
		g.passStream(w, r, body)
		return
	case "notifications/cancelled":
		// This goes on to the server too, which does not know a guarded call by the client's id.
		g.cancel(r, message)
	case "":
		// The client is answering a question, which may have reached it on a stream that we do not
		// read.
		for x := range g.callsOf(r) {
			x.questions.Add(1)
		}
	}
	g.pass(w, r, body)
}

// passStream is pass for a response that may never end, and so must not hold up a shutdown.
func (g *gateway) passStream(w http.ResponseWriter, r *http.Request, body []byte) {
	if !admit(w, g.streams, "streams") {
		return
	}
	defer func() { <-g.streams }()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(g.stopping, cancel)()
	g.pass(w, r.WithContext(ctx), body)
}

// pass sends r to the server with body, which is all that we have checked, and copies the response.
func (g *gateway) pass(w http.ResponseWriter, r *http.Request, body []byte) {
	server := g.server
	if r.URL.Path != g.path() {
		server = server.At(r.URL.Path)
	}
	response, err := server.Do(r.Context(), r.Method, g.outgoing(r), body)
	if err != nil {
		refuse(w, http.StatusBadGateway, nil, failureOf(g.hide(r.Context(), err)))
		return
	}
	defer response.Body.Close()
	maps.Copy(w.Header(), endToEnd(response.Header))
	w.WriteHeader(response.StatusCode)
	out := flusher{w}
	_, _ = out.Write(nil) // A client waits for the header of a stream that has no events yet.
	if _, err := io.Copy(out, response.Body); err != nil {
		panic(http.ErrAbortHandler) // The client must not take half a response for a whole one.
	}
}

// hide logs why the server gave no answer, and returns an error for the client that does not say
// where the server is.
func (g *gateway) hide(ctx context.Context, err error) error {
	if !errors.Is(ctx.Err(), context.Canceled) {
		g.guard.Logger.Warn("onceward: no answer from upstream", "error", err)
	}
	return errors.New("the server gave no answer")
}
