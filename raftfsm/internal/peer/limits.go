package peer

// limits bound a node's connections, so that they leave its storage enough file descriptors.
// Strangers and forwarded calls each get only a part, so that Raft and the probes can always connect.
type limits struct {
	conns      int // inbound and outbound
	handshakes int // being answered; more wait in the system's backlog
	forwarding int // inbound; a follower of an older release opens one for each lookup that waits
}

func limitsFor(descriptors int) limits {
	conns := min(descriptors, 32<<10)
	return limits{conns: conns, handshakes: min(conns/4, 512), forwarding: conns / 2}
}

// register records who has opened conn, and returns the listener for its stream, or nil if there is
// none. It also reports whether the stream has room for conn.
func (n *Network) register(conn *Caller) (listener *streamListener, room bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	listener = n.streams[conn.stream]
	if _, open := n.conns[conn.raw]; !open || listener == nil {
		return listener, true
	}
	if conn.stream == Stream_FORWARD {
		if n.forwarding == n.limits.forwarding {
			return listener, false
		}
		n.forwarding++
	}
	n.conns[conn.raw] = conn
	return listener, true
}
