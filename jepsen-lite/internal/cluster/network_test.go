package cluster

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/testing/testkit"
)

// relayed returns the two ends of a connection that a has made to b.
func relayed(t *testing.T) (_ *Network, ab, ba Link, atA, atB net.Conn) {
	t.Helper()
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	defer listener.Close()
	n, a, b := newNetwork(), new(Node), new(Node)
	t.Cleanup(n.close)
	address, err := n.relay(a, b, listener.Addr().String())
	must(err)
	atA, err = net.Dial("tcp", address)
	must(err)
	atB, err = listener.Accept()
	must(err)
	t.Cleanup(func() { _, _ = atA.Close(), atB.Close() })
	return n, Link{a, b}, Link{b, a}, atA, atB
}

func receive(conn net.Conn, within time.Duration) (string, error) {
	_ = conn.SetReadDeadline(time.Now().Add(within))
	one := make([]byte, 1)
	n, err := conn.Read(one)
	return string(one[:n]), err
}

func TestHeldBytesGoOneWayAndArriveAfterTheirSenderHasLeft(t *testing.T) {
	n, ab, _, atA, atB := relayed(t)
	undo, undoAgain := n.Harm(Harm{Links: []Link{ab}, Hold: true}), n.Harm(Harm{Links: []Link{ab}, Hold: true})
	_, _ = io.WriteString(atA, "a")
	_, _ = io.WriteString(atB, "b")
	if got, err := receive(atA, testkit.Timeout); got != "b" {
		t.Errorf("the other way carried %q, %v", got, err)
	}
	_ = atA.Close()
	undo()
	if got, err := receive(atB, 100*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("with one of two harms undone, it carried %q, %v", got, err)
	}
	undoAgain()
	_ = atB.SetReadDeadline(time.Now().Add(testkit.Timeout))
	if got, err := io.ReadAll(atB); string(got) != "a" || err != nil {
		t.Errorf("once healed it carried %q, %v", got, err)
	}
}

func TestAResetEndsAnIdleConnection(t *testing.T) {
	n, ab, ba, atA, atB := relayed(t)
	defer n.Harm(Harm{Links: []Link{ab, ba}, Reset: true})()
	for _, end := range []net.Conn{atA, atB} {
		if _, err := receive(end, testkit.Timeout); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	}
}

func TestADelayedLinkKeepsItsOrder(t *testing.T) {
	n, ab, _, atA, atB := relayed(t)
	const delay, trips = 10 * time.Millisecond, 30
	defer n.Harm(Harm{Links: []Link{ab}, Delay: delay})()
	began := time.Now()
	for range trips {
		_, _ = io.WriteString(atA, "1")
		_, _ = io.WriteString(atA, "2")
		first, _ := receive(atB, testkit.Timeout)
		if second, err := receive(atB, testkit.Timeout); first+second != "12" {
			t.Fatalf("got %q, %v", first+second, err)
		}
	}
	if took := time.Since(began); took < trips*delay/10 { // a fifth of what is expected
		t.Errorf("%d trips took %s", trips, took)
	}
}
