package raftfsm

import (
	"bytes"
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
	held  map[net.Conn][]byte // replies, by their caller; nil unless they are being held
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
		l.deliverReplies()
	})
	return l
}

func (l *link) address() string { return l.listener.Addr().String() }

func (l *link) relay(from net.Conn) {
	defer l.hangUp(from)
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
	_, _ = io.Copy(replyWriter{l, from}, to)
}

func (l *link) setCut(cut bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cut = cut; cut {
		for _, conn := range l.conns {
			if l.held[conn] == nil {
				_ = conn.Close()
			}
		}
		l.conns = nil
	}
}

func (l *link) hangUp(caller net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held[caller] == nil {
		_ = caller.Close()
	}
}

// holdReplies delays all that the target sends. A caller whose reply is held
// goes on waiting for it, even once the link is cut.
func (l *link) holdReplies() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held = map[net.Conn][]byte{}
}

func (l *link) holdsReplyWith(part string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, reply := range l.held {
		if bytes.Contains(reply, []byte(part)) {
			return true
		}
	}
	return false
}

// deliverReplies sends what was held, as the last words on each connection.
func (l *link) deliverReplies() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for caller, reply := range l.held {
		_, _ = caller.Write(reply)
		_ = caller.Close()
	}
	l.held = nil
}

type replyWriter struct {
	*link
	caller net.Conn
}

func (w replyWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	holding := w.held != nil
	if holding {
		w.held[w.caller] = append(w.held[w.caller], p...)
	}
	w.mu.Unlock()
	if holding {
		return len(p), nil
	}
	return w.caller.Write(p)
}
