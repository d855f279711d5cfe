package serving

import (
	"container/list"
	"crypto/tls"
	"net"
	"net/http"
	"sync"

	"github.com/onceward/onceward/internal/base/descriptors"
	"github.com/onceward/onceward/internal/base/turns"
)

// maxConns is high enough that other callers can still connect when a store has as many waiting
// lookups as it allows.
const maxConns = 20_000

// processConns is shared by all the servers of the process, because they share its descriptors.
var processConns = sync.OnceValue(func() *connLimiter { return newConnLimiter(min(maxConns, descriptors.Clients())) })

// connLimiter bounds connections. At the limit, a new connection replaces the one that has waited
// longest without sending a complete request, so that silent callers cannot keep others out. If all
// the connections are being served, the new one is closed.
type connLimiter struct {
	limit int

	mu   sync.Mutex
	all  map[net.Conn]*list.Element // its element in idle, or nil while it is being served
	idle list.List                  // of idleConn, the oldest first
}

// serverConns is one server's use of a limiter.
type serverConns struct{ *connLimiter }

type idleConn struct {
	conn   net.Conn
	server *serverConns
	unused bool // it has yet to send a request
}

func newConnLimiter(limit int) *connLimiter {
	return &connLimiter{limit: limit, all: map[net.Conn]*list.Element{}}
}

// track is the [http.Server.ConnState] hook.
func (c *serverConns) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	element, known := c.all[conn]
	if !known && state != http.StateNew {
		return // it has been dropped
	}
	if element != nil {
		c.idle.Remove(element)
	}
	switch state {
	case http.StateNew, http.StateIdle:
		c.all[conn] = c.idle.PushBack(idleConn{conn, c, state == http.StateNew})
	case http.StateActive, http.StateHijacked:
		c.all[conn] = nil
	case http.StateClosed:
		delete(c.all, conn)
	}
	if len(c.all) > c.limit {
		c.drop(c.idle.Front())
	}
}

func (c *connLimiter) drop(element *list.Element) {
	conn := c.idle.Remove(element).(idleConn).conn
	delete(c.all, conn)
	if secured, ok := conn.(*tls.Conn); ok {
		// Closing the TLS connection could block while it sends its closing alert.
		conn = secured.NetConn()
	}
	_ = conn.Close()
}

// closeUnused closes the server's connections that have not sent a request yet. Clients open such
// spare connections, and in Go 1.26 Shutdown waits until they are five seconds old
// (net/http/server.go:3210).
func (c *serverConns) closeUnused() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, element := range c.all {
		if element != nil && element.Value.(idleConn).unused && element.Value.(idleConn).server == c {
			c.drop(element)
		}
	}
}

// paceHandshakes returns a copy of config whose handshakes pass through gate before they do their
// cryptography. Thousands of clients that connect at once would otherwise have seconds of it ready
// to run, ahead of Raft's heartbeats.
func paceHandshakes(config *tls.Config, gate *turns.Gate) *tls.Config {
	paced := config.Clone()
	paced.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
		gate.Pass(0)
		return config, nil
	}
	return paced
}
