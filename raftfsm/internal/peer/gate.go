package peer

import (
	"net"
	"sync/atomic"
)

// Gate lets a node add its own checks to the handshake, from what it knows of the members.
type Gate interface {
	// Observe is called on both ends of each handshake with the other end's Hello, before the
	// connection carries anything else. An error ends the connection.
	Observe(other *Hello, stream Stream) error

	// Admits reports whether a caller may use a stream at present.
	Admits(caller Member, stream Stream) bool
}

// Caller is a connection that another node has opened.
type Caller struct {
	net.Conn
	Member   Member      // TLS proves the name, but not the id
	KeepOpen atomic.Bool // while this is set, DropUnadmitted spares the connection

	raw    *trackedConn // beneath TLS, whose Close may wait for the other end
	stream Stream
}

func (n *Network) observe(other *Hello, stream Stream) error {
	if n.gate == nil {
		return nil
	}
	return n.gate.Observe(other, stream)
}

// DropUnadmitted closes the connections that the gate no longer admits.
func (n *Network) DropUnadmitted() {
	type use struct {
		by Member
		of Stream
	}
	// There may be thousands of connections, so the gate is asked once for each use.
	uses := map[use][]*trackedConn{}
	n.mu.Lock()
	for raw, caller := range n.conns {
		if caller != nil && !caller.KeepOpen.Load() {
			u := use{caller.Member, caller.stream}
			uses[u] = append(uses[u], raw)
		}
	}
	n.mu.Unlock()
	for u, conns := range uses {
		if !n.gate.Admits(u.by, u.of) {
			for _, conn := range conns {
				_ = conn.Close()
			}
		}
	}
}
