package raftfsm

import (
	"bytes"
	"context"
	"net"
	"strings"
	"sync"

	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// alias, put before an address, makes a second address of the same node.
const alias = "alias."

// link is the connections that one node has opened to another. Unlike a fault of the network, it
// can hold back the replies alone, and deliver them after the connection has broken.
type link struct {
	mu        sync.Mutex
	held      []byte
	delivered chan struct{} // nil unless replies are being held
}

func (n *testNode) linkTo(address string) *link {
	l, _ := n.links.LoadOrStore(address, new(link))
	return l.(*link)
}

func (n *testNode) throughLinks(dial peer.Dialer) peer.Dialer {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		address = strings.TrimPrefix(address, alias)
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return linkConn{conn, n.linkTo(address)}, nil
	}
}

// holdReplies makes each caller wait for its next reply until deliver is called.
func (l *link) holdReplies() (deliver func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.delivered = make(chan struct{})
	return sync.OnceFunc(func() { close(l.delivered) })
}

func (l *link) holdsReplyWith(part string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return bytes.Contains(l.held, []byte(part))
}

func (l *link) pass(reply []byte) {
	l.mu.Lock()
	delivered := l.delivered
	if delivered != nil {
		l.held = append(l.held, reply...)
	}
	l.mu.Unlock()
	if delivered != nil {
		<-delivered
	}
}

type linkConn struct {
	net.Conn
	link *link
}

func (c linkConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.link.pass(p[:n])
	}
	return n, err
}
