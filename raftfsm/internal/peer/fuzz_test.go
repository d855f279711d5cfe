package peer

import (
	"bytes"
	"io"
	"net"
	"testing"
	"time"
)

// recordedConn reads from a fixed input, and records what is written to it.
type recordedConn struct {
	net.Conn
	in  io.Reader
	out bytes.Buffer
}

func (c *recordedConn) Read(p []byte) (int, error)  { return c.in.Read(p) }
func (c *recordedConn) Write(p []byte) (int, error) { return c.out.Write(p) }
func (*recordedConn) SetDeadline(time.Time) error   { return nil }

func FuzzAHandshakeOpensAStreamOnlyWithinTheCluster(f *testing.F) {
	for _, greeting := range []*Greeting{{}, {From: hello("a"), Stream: Stream_RAFT, TargetId: b.ID}, {From: hello("a"), Stream: 9}} {
		conn := new(recordedConn)
		_ = writeMessage(conn, magic, greeting)
		f.Add(conn.out.Bytes())
	}
	f.Fuzz(func(t *testing.T, said []byte) {
		n := &Network{streams: map[Stream]*streamListener{Stream_RAFT: {}}}
		n.SetSelf(hello("b"))
		listener, _ := n.answer(&Caller{Conn: &recordedConn{in: bytes.NewReader(said)}})
		var greeting Greeting
		_ = readOpening(&recordedConn{in: bytes.NewReader(said)}, &greeting)
		if listener != nil && (greeting.From.GetClusterId() != "c" || greeting.TargetId != b.ID) {
			t.Errorf("%v was let in", &greeting)
		}
	})
}
