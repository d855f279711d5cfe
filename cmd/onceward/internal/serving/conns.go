package serving

import (
	"container/list"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// maxConns leaves room beside as many waiting lookups as a store takes.
const maxConns = 20_000

// conns bounds a server's connections. At the limit, a new one takes the place of
// the one that has gone longest without a whole request, so silent callers cannot
// keep others out. If every one is being served, the new one is closed.
type conns struct {
	limit int

	mu      sync.Mutex
	all     map[net.Conn]*list.Element // its place in waiting, or nil
	waiting list.List                  // of waiter, the oldest first
}

type waiter struct {
	conn   net.Conn
	unused bool // it has yet to send a request
}

func newConns(limit int) *conns { return &conns{limit: limit, all: map[net.Conn]*list.Element{}} }

func (c *conns) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	place, known := c.all[conn]
	if !known && state != http.StateNew {
		return // it has been dropped
	}
	if place != nil {
		c.waiting.Remove(place)
	}
	switch state {
	case http.StateNew, http.StateIdle:
		c.all[conn] = c.waiting.PushBack(waiter{conn, state == http.StateNew})
	case http.StateActive:
		c.all[conn] = nil
	case http.StateClosed, http.StateHijacked:
		delete(c.all, conn)
	}
	if len(c.all) > c.limit {
		c.drop(c.waiting.Front())
	}
}

func (c *conns) drop(place *list.Element) {
	conn := c.waiting.Remove(place).(waiter).conn
	delete(c.all, conn)
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn() // TLS would wait to say goodbye
	}
	_ = conn.Close()
}

// closeUnused closes those that have yet to send a request. Clients open spare ones,
// and Shutdown would wait five seconds for each.
func (c *conns) closeUnused() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, place := range c.all {
		if place != nil && place.Value.(waiter).unused {
			c.drop(place)
		}
	}
}
