package loopback

import (
	"net"
	"net/netip"
)

// OwnUser returns a listener that closes each connection on loopback which
// [CheckUser] refuses. It is for a port that has no other way to know its callers.
func OwnUser(listener net.Listener) net.Listener { return ownUserListener{listener} }

type ownUserListener struct{ net.Listener }

func (l ownUserListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		local, isTCP := conn.LocalAddr().(*net.TCPAddr)
		if !isTCP || !local.IP.IsLoopback() {
			return conn, nil
		}
		remote, _ := netip.ParseAddrPort(conn.RemoteAddr().String()) // No socket has the zero address.
		if CheckUser(local.AddrPort(), remote) == nil {
			return conn, nil
		}
		_ = conn.Close()
	}
}
