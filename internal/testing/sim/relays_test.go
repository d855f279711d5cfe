package sim_test

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/testing/sim"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// relayed returns the two ends of a TCP connection that a has made to b.
func relayed(t *testing.T) (network *sim.Network, atA, atB net.Conn) {
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	defer listener.Close()
	network = sim.NewNetwork(0)
	r := sim.NewRelays(network)
	t.Cleanup(r.Close)
	address, err := r.Open("a", "b", listener.Addr().String())
	must(err)
	atA, err = net.Dial("tcp", address)
	must(err)
	atB, err = listener.Accept()
	must(err)
	t.Cleanup(func() { _, _ = atA.Close(), atB.Close() })
	must(errors.Join(atA.SetDeadline(time.Now().Add(testkit.Timeout)), atB.SetDeadline(time.Now().Add(testkit.Timeout))))
	return network, atA, atB
}

func TestHeldBytesGoOneWayAndArriveAfterTheirSenderHasLeft(t *testing.T) {
	network, atA, atB := relayed(t)
	undo := network.Harm(sim.Harm{Links: []sim.Link{{From: "a", To: "b"}}, Hold: true})
	_, _ = io.WriteString(atA, "a")
	_, _ = io.WriteString(atB, "b")
	if got, err := io.ReadAll(io.LimitReader(atA, 1)); string(got) != "b" {
		t.Errorf("the other way carried %q, %v", got, err)
	}
	_ = atA.Close()
	_ = atB.SetDeadline(time.Now().Add(50 * time.Millisecond))
	if got, err := io.ReadAll(atB); len(got) > 0 || !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("while held, it carried %q, %v", got, err)
	}
	undo()
	_ = atB.SetDeadline(time.Now().Add(testkit.Timeout))
	if got, err := io.ReadAll(atB); string(got) != "a" || err != nil {
		t.Errorf("once healed it carried %q, %v", got, err)
	}
}

func TestAResetEndsAnIdleConnection(t *testing.T) {
	network, atA, atB := relayed(t)
	defer network.Harm(sim.Harm{Links: sim.LinksOf("b"), Reset: true})()
	for _, end := range []net.Conn{atA, atB} {
		if _, err := end.Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	}
}
