package serving

import (
	"bufio"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// pipeListener is a TCP port whose connections are pipes, so that it works under a fake clock.
type pipeListener struct {
	conns   chan net.Conn
	closing sync.Once
}

func (*pipeListener) Addr() net.Addr { return new(net.TCPAddr) }

func (l *pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l *pipeListener) Close() error {
	l.closing.Do(func() { close(l.conns) })
	return nil
}

func (l *pipeListener) dial() net.Conn {
	near, far := net.Pipe()
	l.conns <- far
	return near
}

// ask makes a request that takes the server so long, and checks whether its reply ends the connection.
func ask(t *testing.T, conn net.Conn, takes time.Duration, wantLast bool) {
	t.Helper()
	fmt.Fprintf(conn, "GET /?%s HTTP/1.1\r\nHost: localhost\r\n\r\n", takes)
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Errorf("the request got no reply: %v", err)
		return
	}
	defer reply.Body.Close()
	if reply.Close != wantLast {
		t.Errorf("the reply ends its connection: %t, want %t", reply.Close, wantLast)
	}
}

func TestAStoppingServerAnswersTheRequestsThatAreOnTheirWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listener := &pipeListener{conns: make(chan net.Conn)}
		srv := &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			takes, _ := time.ParseDuration(r.URL.RawQuery)
			time.Sleep(takes)
		})}
		ctx, stop := context.WithCancel(t.Context())
		stopped := make(chan error)
		go func() { stopped <- Until(ctx, srv, listener, time.Minute, slog.New(slog.DiscardHandler)) }()
		unused, idle, busy, silent := listener.dial(), listener.dial(), listener.dial(), listener.dial()
		defer silent.Close()
		ask(t, idle, 0, false)

		const almost = linger * 9 / 10
		var callers sync.WaitGroup
		callers.Go(func() {
			ask(t, busy, almost, false)
			time.Sleep(almost)
			ask(t, busy, 0, true)
		})
		synctest.Wait()
		stop()
		began := time.Now()
		time.Sleep(almost)
		ask(t, unused, 0, true)
		ask(t, idle, 0, true)
		callers.Wait()
		if err := <-stopped; err != nil || time.Since(began) > 2*linger {
			t.Errorf("got %v after %s; a silent caller must not hold the server up", err, time.Since(began))
		}
	})
}
