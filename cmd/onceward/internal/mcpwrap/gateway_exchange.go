package mcpwrap

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"time"

	"github.com/onceward/onceward/cmd/onceward/internal/mcphttp"
	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/base/tracing"
	"github.com/onceward/onceward/internal/guard/fingerprint"
	"github.com/onceward/onceward/internal/guard/mcpguard"
)

// HTTP does not tell a server whether its response arrived: a write succeeds though the network or
// a gateway then drops it. A tool's own answer therefore never counts as delivered. Something must,
// or no action could be repeated on purpose, so a replay or a status does if it is ready within
// promptLimit of the listing. The client was there a moment ago, and the text tells its model when
// to use a new key.
const promptLimit = 2 * time.Second

// exchange is an intercepted HTTP request.
type exchange struct {
	link
	gateway *gateway
	header  http.Header // For each request to the server.
	reply   reply

	session, name string
	cancel        context.CancelFunc
	done          chan struct{}
	listed        time.Time // When the server last answered a tools/list.
}

// intercept answers a tools/list or a tools/call. It returns false, and has written nothing, if the
// request should go to the server unchanged.
func (g *gateway) intercept(w http.ResponseWriter, r *http.Request, request jsonobject.Object) bool {
	ctx, cancel := context.WithCancel(tracing.FromHeader(r.Header).Join(r.Context()))
	defer cancel()
	x := &exchange{
		gateway: g, header: g.outgoing(r), reply: reply{w: w},
		session: r.Header.Get(mcphttp.SessionHeader), name: g.nameOf(r, request, "id"), cancel: cancel, done: make(chan struct{}),
	}
	x.interceptor, x.remote, x.ask = g.interceptor, true, x.askServer
	x.scope = func() (string, error) { return g.scopeOf(r) }
	receipt := g.guard.Receive(x.name)
	g.calls.Store(x, nil)
	defer close(x.done)
	defer g.calls.Delete(x)

	handle := x.call
	if request.Text("method") == "tools/list" {
		handle = x.list
	}
	response := handle(ctx, request, receipt)
	if response == nil {
		if !x.reply.begun() {
			return false
		}
		// The server spoke during the listing, so our stream has begun and must carry the answer.
		answer, err := g.server.Ask(ctx, x.header, request, x.relay)
		if response = answer.Message; err != nil {
			response = failureOf(g.hide(ctx, err))
		}
	}
	if ctx.Err() != nil {
		x.reply.abandon()
		return true
	}
	stored := response.Object("result").Object("_meta").True(mcpguard.MetaReplayed) || request.Object("params").Text("name") == mcpguard.StatusTool
	if stored && time.Since(x.listed) < promptLimit {
		receipt.Sending()
	}
	if x.reply.finish(request, response) == nil {
		receipt.Sent()
	} else {
		receipt.Lost()
	}
	return true
}

// askServer is the link's ask. It sends the caller's own headers, so the server decides what the
// caller may do.
func (x *exchange) askServer(ctx context.Context, request jsonobject.Object) (jsonobject.Object, error) {
	listing := request.Text("method") == "tools/list"
	answer, err := x.gateway.server.Ask(ctx, x.header, withNewID(request), func(line []byte, message jsonobject.Object) {
		// A keep-alive would begin our stream, and a challenge for the call could then not be passed on.
		if line != nil || !listing {
			x.relay(line, message)
		}
	})
	rejection, rejected := errors.AsType[*mcphttp.Rejection](err)
	switch {
	// After any other rejection the tool may have acted, and the model must be told so instead.
	case rejected && (listing || request.Text("method") == "tools/call" && errors.Is(err, mcphttp.ErrNotRun)):
		x.reply.rejectWith(rejection)
	case err == nil:
		x.reply.adopt(answer)
	case listing:
		err = x.gateway.hide(ctx, err)
	}
	if listing {
		x.listed = time.Now()
	}
	return answer.Message, err
}

func (x *exchange) relay(line []byte, message jsonobject.Object) {
	if x.observe(message) {
		x.reply.send(line)
	}
}

// nameOf names the request whose id is this member of message, among the requests of all clients.
// Clients of one scope that have no session can share a name.
func (g *gateway) nameOf(r *http.Request, message jsonobject.Object, member string) string {
	scope, _ := g.Scope(r)
	return fingerprint.Bytes(fmt.Appendf(nil, "%q %q %s", scope, r.Header.Get(mcphttp.SessionHeader), mcpguard.NameOf(message.Get(member)))).String()
}

// callsOf yields the intercepted requests of r's session, and none if it has no session.
func (g *gateway) callsOf(r *http.Request) iter.Seq[*exchange] {
	session := r.Header.Get(mcphttp.SessionHeader)
	return func(yield func(*exchange) bool) {
		for key := range g.calls.Range {
			if x := key.(*exchange); session != "" && x.session == session && !yield(x) {
				return
			}
		}
	}
}

// cancel handles a cancellation. Without a session the id may be another client's, so the answer is
// still written, and only no longer counts as delivered.
func (g *gateway) cancel(r *http.Request, notification jsonobject.Object) {
	name := g.nameOf(r, notification.Object("params"), "requestId")
	for x := range g.callsOf(r) {
		if x.name == name {
			x.cancel()
		}
	}
	g.guard.Cancelled(name)
}
