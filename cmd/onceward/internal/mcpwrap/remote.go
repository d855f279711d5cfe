package mcpwrap

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/onceward/onceward/cmd/onceward/internal/mcphttp"
	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/guard/mcpguard"
)

// RunRemote is [Run] for the streamable HTTP server at endpoint. It adds the headers from
// credentials to each request.
func RunRemote(ctx context.Context, guard *mcpguard.Guard, endpoint *url.URL, credentials func() http.Header, in io.Reader, out io.Writer) error {
	s := newSession(guard, in, out)
	client := mcphttp.NewClient(mcphttp.NewServer(endpoint), credentials, s.fromServer)
	s.server, s.remote = &remoteServer{session: s, http: client, open: map[string]context.CancelFunc{}}, true
	s.ask = func(ctx context.Context, request jsonobject.Object) (jsonobject.Object, error) {
		return client.Ask(ctx, withNewID(request))
	}
	return s.run(ctx, in, nil, nil)
}

// remoteServer is the [backend] that turns each line into an HTTP request.
type remoteServer struct {
	session *session
	http    *mcphttp.Client

	mu       sync.Mutex
	open     map[string]context.CancelFunc // The client's requests that await a response, by id.
	stopped  bool
	requests sync.WaitGroup
}

// writeLine returns once the server has accepted a notification, or answered initialize, so that
// later lines cannot overtake them. Other requests are answered in the background.
func (r *remoteServer) writeLine(line []byte) error {
	message, err := mcphttp.ParseStrict(line)
	if err != nil {
		message, _ = jsonobject.Parse(line)
		return r.session.respond(message, failure(codeInvalidRequest, "nothing was run: "+err.Error()))
	}
	if !message.Has("method") || !message.Has("id") {
		r.notify(message)
		return nil
	}
	id := mcpguard.NameOf(message.Get("id"))
	ctx, ok := r.admit(id)
	switch {
	case !ok:
		return r.session.respond(message, failure(codeInternalError, "nothing was run: too many requests are open, or one with this id"))
	case message.Text("method") == "initialize":
		ctx, cancel := context.WithTimeout(ctx, listTimeout)
		defer cancel()
		r.forward(ctx, id, message)
	default:
		go r.forward(ctx, id, message)
	}
	return nil
}

func (r *remoteServer) notify(message jsonobject.Object) {
	if message.Text("method") == "notifications/cancelled" {
		r.release(mcpguard.NameOf(message.Object("params").Get("requestId")))
	}
	if err := r.http.Notify(message); err != nil {
		r.session.guard.Logger.Warn("onceward: the server did not accept a message", "error", err)
	}
}

// admit registers a request as open, and returns the context in which to send it.
func (r *remoteServer) admit(id string) (context.Context, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped || len(r.open) == maxInFlight || r.open[id] != nil {
		return nil, false
	}
	var ctx context.Context
	ctx, r.open[id] = context.WithCancel(r.session.listening)
	r.requests.Add(1)
	return ctx, true
}

// release ends an open request, and reports whether there was one.
func (r *remoteServer) release(id string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	cancel, open := r.open[id]
	if open {
		cancel()
		delete(r.open, id)
	}
	return open
}

// forward sends a request, and gives the client its response unless it has cancelled.
func (r *remoteServer) forward(ctx context.Context, id string, request jsonobject.Object) {
	defer r.requests.Done()
	response, err := r.http.Ask(ctx, request)
	if err != nil {
		response = failureOf(err)
	}
	if r.release(id) {
		_ = r.session.respond(request, response)
	}
}

// stop gives the open requests as long to end as a command would have, and then ends the session.
func (r *remoteServer) stop() error {
	r.mu.Lock()
	r.stopped = true
	r.mu.Unlock()
	defer time.AfterFunc(inputGrace, r.session.stopAll).Stop()
	r.requests.Wait()
	r.http.Close()
	return nil
}
