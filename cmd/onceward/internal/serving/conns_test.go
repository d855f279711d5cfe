package serving

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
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
	c := newConnLimiter(3)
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
	step(0, http.StateNew, http.StateActive)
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
