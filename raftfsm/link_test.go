package raftfsm

import (
	"io"
	"net"
	"sync"
	"testing"
)

// link relays one node's connections to another.
type link struct {
	listener net.Listener
	target   string

	mu    sync.Mutex
	cut   bool
	conns []net.Conn
}

func newLink(t *testing.T, target string) *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	l := &link{listener: listener, target: target}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go l.relay(conn)
		}
	}()
	t.Cleanup(func() {
		_ = listener.Close()
		l.setCut(true)
	})
	return l
}

func (l *link) address() string { return l.listener.Addr().String() }

func (l *link) relay(from net.Conn) {
	defer from.Close()
	to, err := net.Dial("tcp", l.target)
	if err != nil {
		return
	}
	defer to.Close()
	l.mu.Lock()
	cut := l.cut
	l.conns = append(l.conns, from, to)
	l.mu.Unlock()
	if cut {
		return
	}
	go func() {
		defer to.Close()
		_, _ = io.Copy(to, from)
	}()
	_, _ = io.Copy(from, to)
}

func (l *link) setCut(cut bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cut = cut; cut {
		for _, conn := range l.conns {
			_ = conn.Close()
		}
		l.conns = nil
	}
}
