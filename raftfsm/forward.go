package raftfsm

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/server"
	"github.com/onceward/onceward/engine/driver"
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/base/descriptors"
	"github.com/onceward/onceward/internal/base/membership"
	"github.com/onceward/onceward/internal/base/relay"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/remote"
	"github.com/onceward/onceward/internal/proto/stream"
	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// forwardDrain is how long a closing node waits for its followers to hang up; see [peer.Scale].
const forwardDrain = 500 * time.Millisecond

// maxUnshared is the most batches of each size that a follower has under way to the leader.
const maxUnshared = 32

// forwarder takes a follower's calls to the leader, and serves such calls from other nodes. It
// speaks the public HTTP API over the peer port, so calls are batched on this hop just as on the
// client's. The receiving side never forwards, so a call makes at most one hop.
type forwarder struct {
	replica *replica
	server  *http.Server
	handler *server.Handler
	serving sync.WaitGroup
	callers atomic.Int32 // how many connections the server has open, other than streams

	mu     sync.Mutex
	routes map[string]*route // by name; nil once closed
}

// route is an HTTP client for one member.
type route struct {
	*remote.Endpoint
	to        peer.Member
	transport stream.Transport
}

// callerKey is the key of a forwarded call's [*peer.Caller] in its context.
type callerKey struct{}

func newForwarder(r *replica) *forwarder {
	const longestTry = 24 * time.Hour // each request brings its follower's own timeout
	store := api.NewStore(r.leaderSide, api.StoreOptions{Timeout: longestTry})
	handler := server.New(store, server.Options{Insecure: true, Streams: true}) // the peer network has checked the caller
	f := &forwarder{replica: r, handler: handler, routes: map[string]*route{}}
	f.server = &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			// Followers send this member's name as the host. On loopback the API would refuse that,
			// taking it for an attack by a web page. No page can get this far, because a browser
			// cannot make the peer handshake.
			req.Host = "localhost"
			handler.ServeHTTP(w, req)
		}),
		ReadHeaderTimeout: time.Minute,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(r.node.opts.Logger.Handler(), slog.LevelWarn),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(relay.WithPeer(ctx), callerKey{}, conn)
		},
		ConnState: f.track,
	}
	listener := r.node.network.Accept(peer.Stream_FORWARD)
	f.serving.Go(func() { _ = f.server.Serve(listener) })
	return f
}

// track is the server's [http.Server.ConnState] hook.
func (f *forwarder) track(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		f.callers.Add(1)
	case http.StateClosed, http.StateHijacked:
		f.callers.Add(-1)
	case http.StateIdle: // the reply has been sent, so a member that removed itself can be cut off
		if conn.(*peer.Caller).KeepOpen.Swap(false) {
			f.replica.node.network.DropUnadmitted()
		}
	case http.StateActive:
	}
}

// to returns the route to the leader, and makes one if need be.
func (f *forwarder) to(leader peer.Member) (executor, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.routes == nil {
		return nil, fault.Closed()
	}
	r := f.routes[leader.Name]
	if r == nil || r.to != leader {
		r.close()
		r = f.newRoute(leader)
		f.routes[leader.Name] = r
	}
	return r, nil
}

func (f *forwarder) newRoute(to peer.Member) *route {
	transport := remote.NewTransport(func(ctx context.Context, network, _ string) (net.Conn, error) {
		conn, err := f.replica.node.network.Dial(ctx, to, peer.Stream_FORWARD)
		if err != nil { // report it as a dial error, which tells the caller that nothing was sent
			return nil, &net.OpError{Op: "dial", Net: network, Err: err}
		}
		return conn, nil
	})
	// Every call that cannot share a request needs a connection, which takes a descriptor of the
	// leader's too. Under a low limit on open files, four followers still fit in its share.
	unshared := min(max(descriptors.Peers()/40, 1), maxUnshared)
	transport.MaxConnsPerHost = remote.PlainConns(unshared)
	transport.MaxIdleConnsPerHost = transport.MaxConnsPerHost
	endpoint := remote.New(remote.Config{
		URL: "http://" + to.Name, Transport: transport, Pin: remote.NewPin(f.replica.cluster), Unshared: unshared,
		MinTimeout: f.replica.node.opts.Timeout, // there is no other node to try until the leader changes
		// This goes by the leader's version, because this node's own may lag. If a call named no actor, the
		// leader would record its own user.
		Actors: func() bool { return driver.Version(f.replica.node.network.MaxVersion(to)) >= driver.Version2 },
	})
	return &route{endpoint, to, transport}
}

// keepOnly ends the calls that are still waiting for any earlier leader.
func (f *forwarder) keepOnly(leader peer.Member) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for name, r := range f.routes {
		if r.to != leader {
			r.close()
			delete(f.routes, name)
		}
	}
}

// hangUpIdle closes the connections to any earlier leader that carry no call.
func (f *forwarder) hangUpIdle(leader peer.Member) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, r := range f.routes {
		if r.to != leader {
			r.transport.CloseIdleConnections()
		}
	}
}

func (r *route) close() {
	if r != nil {
		r.Close()
		r.transport.CloseIdleConnections()
	}
}

func (f *forwarder) close() {
	f.mu.Lock()
	for _, r := range f.routes {
		r.close()
	}
	f.routes = nil
	f.mu.Unlock()

	// A request that crosses the closing of its connection has an unknown outcome. So let the
	// followers hang up first, which they do once they have lost this node as their leader.
	ctx, cancel := context.WithTimeout(context.Background(), min(f.replica.node.opts.scale().Of(forwardDrain), drainTimeout))
	defer cancel()
	f.handler.CloseStreams(ctx)
	for f.callers.Load() > 0 && ctx.Err() == nil {
		backoff.Sleep(ctx, time.Millisecond)
	}
	_ = f.server.Shutdown(ctx) // any connection that is left closes with the network
	f.serving.Wait()
}

// leaderSide is this node in its role as the leader. It serves the node's own calls, and is the
// [api.Backend] at which forwarded calls arrive.
type leaderSide struct {
	*driver.Pipeline // for Execute, List, Request, Resume and Remembers

	replica *replica
}

func (l *leaderSide) ChangeMembers(ctx context.Context, change membership.Change) ([]api.Member, error) {
	// A member that removes itself would otherwise be cut off before it had the answer.
	caller, forwarded := ctx.Value(callerKey{}).(*peer.Caller)
	if forwarded && change.Action == membership.Remove && change.Name == caller.Member.Name {
		caller.KeepOpen.Store(true)
	}
	// An entry that commits shows that this node leads, and has applied every earlier change.
	if err := l.Tick(ctx); err != nil {
		return nil, fault.OfRead(err)
	}
	return l.replica.members.Change(ctx, change)
}

func (l *leaderSide) Identity() api.Identity { return l.replica.identity() }

func (l *leaderSide) Status(ctx context.Context) (api.Status, error) {
	return l.replica.node.Status(ctx)
}

// Close does nothing, because the replica closes the pipeline.
func (*leaderSide) Close() error { return nil }
