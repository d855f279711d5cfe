package serving

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/onceward/onceward/internal/base/turns"
)

type fakeConn struct {
	net.Conn
	closed bool
}

func (c *fakeConn) Close() error {
	c.closed = true
	return nil
}

func TestAtTheLimitTheLongestSilentConnectionGoes(t *testing.T) {
	c := &serverConns{newConnLimiter(3)}
	var all [6]fakeConn
	step := func(i int, states ...http.ConnState) {
		for _, state := range states {
			c.track(&all[i], state)
		}
	}
	wantClosed := func(want string) {
		t.Helper()
		var got strings.Builder
		for i := range all {
			if all[i].closed {
				fmt.Fprint(&got, i)
			}
		}
		if got.String() != want {
			t.Fatalf("%q are closed, want %q", &got, want)
		}
	}
	step(0, http.StateNew, http.StateActive, http.StateHijacked)
	step(1, http.StateNew, http.StateActive, http.StateIdle)
	step(2, http.StateNew)
	step(3, http.StateNew, http.StateActive)
	wantClosed("1")
	step(1, http.StateClosed)
	step(2, http.StateActive)
	step(4, http.StateNew) // all the others are being served
	wantClosed("14")

	step(0, http.StateClosed)
	step(2, http.StateIdle)
	step(5, http.StateNew)
	c.closeUnused()
	wantClosed("145")
}

func TestServersShareTheLimitAndShutDownApart(t *testing.T) {
	limiter := newConnLimiter(2)
	one, other := &serverConns{limiter}, &serverConns{limiter}
	var oldest, ones, others fakeConn
	one.track(&oldest, http.StateNew)
	one.track(&ones, http.StateNew)
	other.track(&others, http.StateNew)
	other.closeUnused()
	if !oldest.closed || ones.closed || !others.closed {
		t.Errorf("closed: %t, %t and %t", oldest.closed, ones.closed, others.closed)
	}
}

func TestAHandshakeWaitsAtTheGate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var passed atomic.Bool
		gate := turns.New(1)
		config := paceHandshakes(&tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			passed.Store(true)
			return nil, errors.New("no certificate")
		}}, gate)
		turn, _ := gate.Take(t.Context(), 0)
		client, server := net.Pipe()
		defer client.Close()
		go func() { _ = tls.Client(client, &tls.Config{ServerName: "n1"}).Handshake() }()
		go func() { _ = tls.Server(server, config).Handshake() }()
		synctest.Wait()
		early := passed.Load()
		turn.End()
		if synctest.Wait(); early || !passed.Load() {
			t.Errorf("passed while the gate was shut: %t; afterwards: %t", early, passed.Load())
		}
	})
}
