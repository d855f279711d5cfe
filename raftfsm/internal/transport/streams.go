package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/raftfsm/internal/peer"
)

var errDial = errors.New("cannot connect")

type streams struct {
	listener net.Listener
	network  *peer.Network
	self     peer.Member
	closed   chan struct{}
}

// NewStreams returns the peer network as a [raft.StreamLayer], and opens it to Raft's stream.
func NewStreams(network *peer.Network, self peer.Member) raft.StreamLayer {
	return streams{network.Accept(peer.Stream_RAFT), network, self, make(chan struct{})}
}

func (s streams) Close() error {
	close(s.closed)
	return s.listener.Close()
}

func (s streams) Addr() net.Addr { return raftAddr(s.self.RaftAddress("")) }

func (s streams) Dial(address raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	conn, err := s.network.Dial(context.Background(), peer.MemberAt(address), peer.Stream_RAFT)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errDial, err)
	}
	return sendingConn{conn}, nil
}

func (s streams) Accept() (net.Conn, error) {
	conn, err := s.listener.Accept()
	if err != nil {
		<-s.closed // the network closes first, which Raft would log as an error (net_transport.go:583)
		return nil, err
	}
	return receivingConn{conn}, nil
}

type raftAddr string

func (raftAddr) Network() string  { return "onceward" }
func (a raftAddr) String() string { return string(a) }

// sendingConn and receivingConn end a connection that makes no progress. Raft gives the sender of a
// large snapshot hours (hashicorp/raft v1.7.3, net_transport.go:519), and gives the receiver no
// deadline at all (net_transport.go:606). Meanwhile the receiver does nothing else, and does not
// even vote.
type (
	sendingConn   struct{ net.Conn }
	receivingConn struct{ net.Conn }
)

func (c sendingConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(Timeout))
	return c.Conn.Write(p)
}

func (c receivingConn) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(Timeout))
	n, err := c.Conn.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, net.ErrClosed) {
		err = io.EOF // the one error that Raft does not log (net_transport.go:626)
	}
	return n, err
}
