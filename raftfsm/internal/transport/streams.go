package raftfsm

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

// raftStreams is the peer network as a [raft.StreamLayer].
type raftStreams struct {
	listener net.Listener
	network  *peer.Network
	self     peer.Member
	closed   chan struct{}
}

func newRaftStreams(network *peer.Network, self peer.Member) raftStreams {
	return raftStreams{network.Accept(peer.Stream_RAFT), network, self, make(chan struct{})}
}

func (s raftStreams) Close() error {
	close(s.closed)
	return s.listener.Close()
}

func (s raftStreams) Addr() net.Addr { return raftAddr(addressOf(s.self)) }

func (s raftStreams) Dial(address raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	conn, err := s.network.Dial(context.Background(), memberAt(address), peer.Stream_RAFT)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errDial, err)
	}
	return sendingConn{conn}, nil
}

func (s raftStreams) Accept() (net.Conn, error) {
	conn, err := s.listener.Accept()
	if err != nil {
		<-s.closed // the network closes first, and Raft would log that as a fault
		return nil, err
	}
	return receivingConn{conn}, nil
}

type raftAddr string

func (raftAddr) Network() string  { return "onceward" }
func (a raftAddr) String() string { return string(a) }

// Raft gives a snapshot's sender hours and its receiver for ever, and the
// receiver does nothing else meanwhile, not even vote. These two end a
// connection that makes no progress.
type (
	sendingConn   struct{ net.Conn }
	receivingConn struct{ net.Conn }
)

func (c sendingConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(rpcTimeout))
	return c.Conn.Write(p)
}

func (c receivingConn) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(rpcTimeout))
	n, err := c.Conn.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, net.ErrClosed) {
		err = io.EOF // which Raft does not log
	}
	return n, err
}
