package loopback

import (
	"errors"
	"net"
	"net/netip"
	"sync/atomic"
	"time"
)

// otherUserError means that the caller is another user. Other errors may only mean that the caller
// hung up before it was checked, which is not worth reporting.
type otherUserError struct{ error }

// OwnUser returns a listener that closes each loopback connection which [CheckUser] refuses. It is
// for a port that has no other way to authenticate its callers. If the caller is another user, the
// listener calls report, but at most once a minute, since a refused caller keeps trying.
func OwnUser(listener net.Listener, report func(why error)) net.Listener {
	return &ownUserListener{Listener: listener, report: report}
}

type ownUserListener struct {
	net.Listener
	report   func(error)
	reported atomic.Pointer[time.Time]
}

func (l *ownUserListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		local, isTCP := conn.LocalAddr().(*net.TCPAddr)
		if !isTCP || !local.IP.IsLoopback() {
			return conn, nil
		}
		remote, _ := netip.ParseAddrPort(conn.RemoteAddr().String()) // CheckUser refuses the zero address.
		err = CheckUser(local.AddrPort(), remote)
		if err == nil {
			return conn, nil
		}
		_, otherUser := errors.AsType[otherUserError](err)
		last := l.reported.Load()
		if otherUser && (last == nil || time.Since(*last) >= time.Minute) {
			l.reported.Store(new(time.Now()))
			l.report(err)
		}
		_ = conn.Close()
	}
}
