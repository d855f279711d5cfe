// Package peer is the network between the nodes of a cluster. Each node has one port, and each
// connection opens with a handshake that says who is calling, which node it wants, and which
// [Stream] it will carry: Raft's RPCs, probes or forwarded calls.
//
// Raft's transport knows only addresses. Here a stream is opened only within one cluster, and only
// to the node id that the caller asked for, so a node that has lost its directory can never answer
// in place of the member that it was.
package peer

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/base/descriptors"
)

const acceptPause = 50 * time.Millisecond

// Dialer makes a connection, as [net.Dialer.DialContext] does.
type Dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// Network is one node's end of the peer network.
type Network struct {
	listener  net.Listener
	dial      Dialer
	addresses map[string]string // by name
	assigned  atomic.Pointer[func(Member) string]
	tls       func() *tls.Config
	self      atomic.Pointer[Hello]
	lastCall  atomic.Pointer[discoveryCall]
	versions  sync.Map // from Member to the MaxVersion of its last Hello
	gate      Gate
	limits    limits
	scale     atomic.Int64 // a Scale

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu         sync.Mutex
	conns      map[*trackedConn]*Caller // nil once closed; a Caller is nil unless it asked for a stream
	forwarding int                      // how many of the Callers asked for FORWARD
	streams    map[Stream]*streamListener
	clients    map[string]string // client addresses by name, as last heard
}

// Listen starts to answer handshakes on listener as self, and takes ownership of listener. The
// addresses are this node's peer list, by name. If config is set, every connection is mutual TLS.
// If gate is nil, every node of the cluster is let in.
func Listen(listener net.Listener, dial Dialer, self *Hello, addresses map[string]string, config func() *tls.Config, gate Gate) *Network {
	n := &Network{
		listener:  listener,
		dial:      dial,
		addresses: addresses,
		tls:       config,
		gate:      gate,
		limits:    limitsFor(descriptors.Peers()),
		conns:     map[*trackedConn]*Caller{},
		streams:   map[Stream]*streamListener{},
		clients:   map[string]string{self.Name: self.ClientAddress},
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.self.Store(self)
	n.running.Go(n.accept)
	return n
}

// SetSelf changes how the node describes itself in later handshakes.
func (n *Network) SetSelf(self *Hello) { n.self.Store(self) }

// ClientAddress returns where the named node last said that it serves clients.
func (n *Network) ClientAddress(name string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.clients[name]
}

// discoveryCall is an IDENTIFY handshake from a node whose cluster has a member with this node's
// name. That cluster may or may not be this node's own.
type discoveryCall struct {
	from *Hello
	at   time.Time
}

// LastDiscoveryCall returns the last node that came looking for a member with this node's name, or
// nil if none has done so within d.
func (n *Network) LastDiscoveryCall(d time.Duration) *Hello {
	if s := n.lastCall.Load(); s != nil && time.Since(s.at) < d {
		return s.from
	}
	return nil
}

// Close closes the port and every connection. It may be called more than once.
func (n *Network) Close() {
	n.cancel()
	_ = n.listener.Close()
	n.mu.Lock()
	conns := n.conns
	n.conns = nil
	n.mu.Unlock()
	for conn := range conns {
		_ = conn.Close()
	}
	n.running.Wait()
}

func (n *Network) accept() {
	handshakes := make(chan struct{}, n.limits.handshakes)
	for {
		conn, err := n.listener.Accept()
		if errors.Is(err, net.ErrClosed) || n.ctx.Err() != nil && err != nil {
			return
		}
		if err != nil {
			time.Sleep(acceptPause) // out of file descriptors, most likely
			continue
		}
		if tracked, err := n.track(conn); err == nil {
			handshakes <- struct{}{}
			n.running.Go(func() { n.serveConn(tracked); <-handshakes })
		}
	}
}

// trackedConn is a connection that closes with its network.
type trackedConn struct {
	net.Conn
	network *Network
}

func (n *Network) track(conn net.Conn) (*trackedConn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.conns == nil || len(n.conns) == n.limits.conns {
		_ = conn.Close()
		return nil, errors.New("the peer network is closed, or at its limit of connections")
	}
	tracked := &trackedConn{conn, n}
	n.conns[tracked] = nil
	return tracked, nil
}

func (c *trackedConn) Close() error {
	c.network.mu.Lock()
	if caller := c.network.conns[c]; caller != nil && caller.stream == Stream_FORWARD {
		c.network.forwarding--
	}
	delete(c.network.conns, c)
	c.network.mu.Unlock()
	return c.Conn.Close()
}

// Accept returns the listener for a stream. Until it is called, the node refuses that stream. Each
// connection from the listener is a [*Caller].
func (n *Network) Accept(stream Stream) net.Listener {
	l := &streamListener{addr: n.listener.Addr(), conns: make(chan net.Conn)}
	l.ctx, l.cancel = context.WithCancel(n.ctx)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.streams[stream] = l
	return l
}

type streamListener struct {
	addr   net.Addr
	conns  chan net.Conn
	ctx    context.Context
	cancel context.CancelFunc
}

func (l *streamListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (l *streamListener) Addr() net.Addr { return l.addr }

func (l *streamListener) Close() error {
	l.cancel()
	return nil
}
