package sim

import (
	"context"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"
)

// Network carries connections between hosts, which behave as TCP's do. An address is "host:port",
// where the host is any name.
type Network struct {
	latency time.Duration

	mu        sync.Mutex // protects the connections too
	harms     []*Harm
	listeners map[string]*listener // by address
	conns     map[*conn]struct{}
}

// NewNetwork returns a network on which bytes take from latency to twice that to arrive.
func NewNetwork(latency time.Duration) *Network {
	return &Network{latency: latency, listeners: map[string]*listener{}, conns: map[*conn]struct{}{}}
}

// Link is one direction of the traffic between two hosts, whichever of them opened the connection.
// An empty name stands for every host.
type Link struct{ From, To string }

// LinksOf returns the links to and from a host.
func LinksOf(host string) []Link { return []Link{{From: host}, {To: host}} }

func (l Link) covers(other Link) bool {
	return (l.From == "" || l.From == other.From) && (l.To == "" || l.To == other.To)
}

// Harm is a fault on some links.
type Harm struct {
	Links []Link

	// Hold keeps the bytes back. That is how TCP behaves when the network drops packets: the bytes
	// arrive once the fault is undone, even if their sender has given up by then.
	Hold bool
	// Reset breaks the connections and refuses new ones, as a firewall that rejects packets does.
	Reset bool
	// Each write is late by Delay, and by a random part of Jitter. Bytes never overtake others on
	// the same connection.
	Delay, Jitter time.Duration
}

// Harm puts a fault in force until undo is called. Faults may overlap.
func (n *Network) Harm(harm Harm) (undo func()) {
	n.changeHarms(func() { n.harms = append(n.harms, &harm) })
	return func() {
		n.changeHarms(func() { n.harms = slices.DeleteFunc(n.harms, func(h *Harm) bool { return h == &harm }) })
	}
}

func (n *Network) changeHarms(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
	for c := range n.conns {
		c.applyHarms()
	}
}

// harmOn returns the combined effect of the faults on a link.
func (n *Network) harmOn(link Link) (sum Harm) {
	for _, h := range n.harms {
		if slices.ContainsFunc(h.Links, func(l Link) bool { return l.covers(link) }) {
			sum = Harm{Hold: sum.Hold || h.Hold, Reset: sum.Reset || h.Reset, Delay: sum.Delay + h.Delay, Jitter: sum.Jitter + h.Jitter}
		}
	}
	return sum
}

// delay draws the time that one write takes on a link with that harm.
func (n *Network) delay(harm Harm) time.Duration {
	return n.latency + harm.Delay + rand.N(n.latency+harm.Jitter+1)
}

// Endpoint is one process's access to the network.
type Endpoint struct {
	network *Network
	host    string
	closed  bool
}

// Attach returns an endpoint on a host.
func (n *Network) Attach(host string) *Endpoint { return &Endpoint{network: n, host: host} }

// Close closes the endpoint's listeners and connections, and makes every later call fail.
func (e *Endpoint) Close() {
	n := e.network
	n.mu.Lock()
	defer n.mu.Unlock()
	e.closed = true
	for _, l := range n.listeners {
		if l.owner == e {
			l.close()
		}
	}
	for c := range n.conns {
		if c.owner == e {
			c.close()
		}
	}
}

// Dial connects to an address, which takes a round trip. It ignores the kind of network.
func (e *Endpoint) Dial(ctx context.Context, _, address string) (net.Conn, error) {
	n := e.network
	host, _, _ := net.SplitHostPort(address)
	n.mu.Lock()
	defer n.mu.Unlock()
	ours, theirs := connect(e, &Endpoint{network: n, host: host})
	stop := context.AfterFunc(ctx, func() { _ = ours.Close() })
	defer stop()

	// An empty packet crosses each way. The port must be open when the first arrives.
	ours.send(nil, false)
	accepted := ours.awaitPacket(theirs) && n.listeners[address].add(theirs)
	theirs.send(nil, false)
	if !accepted {
		theirs.close()
	}
	if ours.awaitPacket(ours) && accepted {
		return ours, nil
	}
	ours.close()
	err := error(syscall.ECONNREFUSED)
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: addr(address), Err: err}
}

// Listen opens a port on the endpoint's host. It takes the port over from any earlier listener.
func (e *Endpoint) Listen(port string) net.Listener {
	n := e.network
	n.mu.Lock()
	defer n.mu.Unlock()
	l := &listener{owner: e, address: net.JoinHostPort(e.host, port), closed: e.closed, changed: sync.NewCond(&n.mu)}
	if !e.closed {
		n.listeners[l.address] = l
	}
	return l
}

type listener struct {
	owner   *Endpoint
	address string
	backlog []*conn
	closed  bool
	changed *sync.Cond
}

// add queues a connection for Accept, and reports whether the port is open.
func (l *listener) add(c *conn) bool {
	if l == nil || l.closed {
		return false
	}
	c.owner, l.backlog = l.owner, append(l.backlog, c)
	l.changed.Broadcast()
	return true
}

func (l *listener) Accept() (net.Conn, error) {
	l.changed.L.Lock()
	defer l.changed.L.Unlock()
	for !l.closed && len(l.backlog) == 0 {
		l.changed.Wait()
	}
	if l.closed {
		return nil, net.ErrClosed
	}
	c := l.backlog[0]
	l.backlog = l.backlog[1:]
	return c, nil
}

func (l *listener) Close() error {
	l.changed.L.Lock()
	defer l.changed.L.Unlock()
	l.close()
	return nil
}

func (l *listener) close() {
	for _, c := range l.backlog {
		c.close()
	}
	l.closed, l.backlog = true, nil
	l.changed.Broadcast()
}

func (l *listener) Addr() net.Addr { return addr(l.address) }

type addr string

func (addr) Network() string  { return "tcp" }
func (a addr) String() string { return string(a) }
