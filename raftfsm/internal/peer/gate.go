package peer

import (
	"net"
	"sync/atomic"
)

// Gate is what a node adds to the handshake, from what it knows of the members.
type Gate interface {
	// Meet is told of the node at the other end of each handshake, before anything else is
	// sent or read, whichever of the two has asked for the stream. An error ends the connection.
	Meet(other *Hello, stream Stream) error

	// Admits reports whether a member that calls may have a stream at present.
	Admits(caller Member, stream Stream) bool
}

// Caller is a connection that another node has opened.
type Caller struct {
	net.Conn
	Member Member      // under TLS, its name is proven and its id is not
	Spared atomic.Bool // while this is set, Expel passes over it

	raw    *trackedConn // under TLS, whose own Close may wait for the other end
	stream Stream
}

func (n *Network) meet(other *Hello, stream Stream) error {
	if n.gate == nil {
		return nil
	}
	return n.gate.Meet(other, stream)
}

// Expel closes the connections that the gate no longer admits.
func (n *Network) Expel() {
	type use struct {
		by Member
		of Stream
	}
	uses := map[use][]*trackedConn{} // few, though there may be thousands of connections
	n.mu.Lock()
	for raw, caller := range n.callers {
		if u := (use{caller.Member, caller.stream}); !caller.Spared.Load() {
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
