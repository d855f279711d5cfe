package peer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward/raftfsm/internal/frame"
)

const (
	// magic opens every connection, from both ends. The blank line makes an
	// HTTP server refuse it at once instead of waiting for more.
	magic = "onceward peer\r\n\r\n"

	handshakeTimeout = Connect + 2*RoundTrip // with time to look up a name, and to resend a packet
	maxMessageBytes  = 64 << 10
)

var errNotPeer = errors.New("it does not answer as a onceward peer port does, or only one of the two has TLS, or they run as different users")

// connect opens a stream to a member at an address, and returns the member's Hello.
func (n *Network) connect(ctx context.Context, address string, to Member, stream Stream) (net.Conn, *Hello, error) {
	ctx, cancel := context.WithTimeout(ctx, n.scaled(handshakeTimeout))
	defer cancel()
	defer context.AfterFunc(n.ctx, cancel)()

	conn, err := n.dial(ctx, "tcp", address)
	if err == nil {
		conn, err = n.track(conn)
	}
	if err != nil {
		return nil, nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	secured, err := n.asClient(conn, to.Name)
	var hello *Hello
	if err == nil {
		hello, err = n.exchange(secured, to, stream)
	}
	if !stop() {
		err = errors.New("no answer to the handshake")
	}
	if err != nil {
		_ = conn.Close()
		return nil, nil, fmt.Errorf("%s: %w", address, err)
	}
	return dialled{secured, conn}, hello, nil
}

// dialled is a connection that closes at once. Closing TLS itself first sends an alert, which can
// wait 5 s for a peer that has stopped reading (Go 1.26, crypto/tls/conn.go, closeNotify).
type dialled struct {
	net.Conn
	raw net.Conn
}

func (c dialled) Close() error { return c.raw.Close() }

// exchange is the caller's side of the handshake.
func (n *Network) exchange(conn net.Conn, to Member, stream Stream) (*Hello, error) {
	self := n.self.Load()
	var welcome Welcome
	if err := writeMessage(conn, magic, &Greeting{From: self, Stream: stream, TargetId: to.ID}); err != nil {
		return nil, err
	}
	if err := readOpening(conn, &welcome); err != nil {
		return nil, err
	}
	var err error
	if name := welcome.From.GetName(); name != to.Name {
		err = fmt.Errorf("the node there is named %.64q, not %q", name, to.Name)
	} else {
		// Observe even a node that refuses, since its Hello may show that this node must stop.
		err = n.observe(welcome.From, stream)
	}
	if welcome.Refusal != "" {
		err = fmt.Errorf("refused: %.200q", welcome.Refusal)
	}
	if err != nil {
		return nil, err
	}
	n.noteClientAddress(welcome.From)
	return welcome.From, nil
}

// serveConn answers a new connection, and hands it to its stream's listener.
func (n *Network) serveConn(raw *trackedConn) {
	conn := &Caller{Conn: n.asServer(raw), raw: raw}
	listener, err := n.answer(conn)
	if err == nil && listener != nil {
		select {
		case listener.conns <- conn:
			return
		case <-listener.ctx.Done():
		}
	}
	_ = conn.Close()
}

// answer is the called node's side of the handshake. It returns the listener that gets the
// connection, or nil if the connection ends here.
func (n *Network) answer(conn *Caller) (*streamListener, error) {
	_ = conn.SetDeadline(time.Now().Add(n.scaled(handshakeTimeout)))
	defer conn.SetDeadline(time.Time{}) //nolint:errcheck // fails only if closed

	var greeting Greeting
	if err := readOpening(conn, &greeting); err != nil {
		return nil, err
	}
	self, from := n.self.Load(), greeting.From
	conn.Member, conn.stream = from.Member(), greeting.Stream
	listener, room := n.register(conn) // before the gate is asked, or DropUnadmitted could miss it

	welcome := Welcome{From: self, Refusal: wrongCertificate(conn.Conn, from)}
	if welcome.Refusal == "" {
		// Record the call before checking versions. Even a cluster that speaks another version is a
		// reason not to bootstrap a new one.
		if greeting.Stream == Stream_IDENTIFY && from.GetClusterId() != "" && slices.Contains(from.Members, self.Name) {
			n.lastCall.Store(&discoveryCall{from, time.Now()})
		}
		welcome.Refusal = refusal(self, &greeting, listener != nil)
	}
	if welcome.Refusal == "" && !room {
		welcome.Refusal = fmt.Sprintf("this node is at its limit of %d connections for forwarded calls", n.limits.forwarding)
	}
	if welcome.Refusal == "" {
		// Observe comes first, since what the gate learns may change whom it admits.
		err := n.observe(from, greeting.Stream)
		if greeting.Stream != Stream_IDENTIFY && n.gate != nil && !n.gate.Admits(conn.Member, greeting.Stream) {
			err = errors.New("the caller or this node is not a member, as far as this node knows, or this node is still starting")
		}
		if err != nil {
			welcome.Refusal = err.Error()
		}
	}
	if err := writeMessage(conn, magic, &welcome); err != nil || welcome.Refusal != "" {
		return nil, err
	}
	if listener != nil {
		n.noteClientAddress(from)
		n.versions.Store(conn.Member, from.GetMaxVersion())
	}
	return listener, nil
}

// MaxVersion returns the newest version that a member knew when it last opened a stream to this node, or
// zero if it has opened none. A leader has always opened one.
func (n *Network) MaxVersion(of Member) uint32 {
	version, _ := n.versions.Load(of)
	known, _ := version.(uint32)
	return known
}

// refusal returns why the greeting cannot be accepted, or "". open says whether the node has a
// listener for the stream.
func refusal(self *Hello, greeting *Greeting, open bool) string {
	switch from := greeting.GetFrom(); {
	case from.GetMinVersion() > self.MaxVersion || from.GetMaxVersion() < self.MinVersion:
		return fmt.Sprintf("this node speaks versions %d to %d, and the caller %d to %d; upgrade the older one",
			self.MinVersion, self.MaxVersion, from.GetMinVersion(), from.GetMaxVersion())
	case greeting.Stream == Stream_IDENTIFY:
		return ""
	case self.ClusterId == "":
		return "this node has not joined a cluster yet"
	case from.GetClusterId() != self.ClusterId:
		return "this node belongs to another cluster"
	case greeting.TargetId != self.NodeId:
		return "this node has another id: its directory is new"
	case !open:
		return "this node is not ready for that stream"
	}
	return ""
}

// noteClientAddress remembers where another node of this cluster serves clients. It ignores names
// that are neither members nor listed peers, so that callers cannot grow the map.
func (n *Network) noteClientAddress(from *Hello) {
	self := n.self.Load()
	if from.ClusterId == self.ClusterId && (slices.Contains(self.Members, from.Name) || n.addresses[from.Name] != "") {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.clients[from.Name] = from.ClientAddress
	}
}

// writeMessage writes prefix and m in one piece.
func writeMessage(conn net.Conn, prefix string, m proto.Message) error {
	buf := bytes.NewBufferString(prefix)
	_, err := protodelim.MarshalTo(buf, m)
	if err == nil {
		_, err = conn.Write(buf.Bytes())
	}
	return err
}

func readMessage(r io.Reader, m proto.Message) error { return frame.Read(r, m, maxMessageBytes) }

func readOpening(conn net.Conn, m proto.Message) error {
	var opening [len(magic)]byte
	_, err := io.ReadFull(conn, opening[:])
	switch {
	case isAlert(err):
		return fmt.Errorf("it refuses this node's certificate: %w", err)
	case err != nil:
		return fmt.Errorf("%w: %w", errNotPeer, err)
	case string(opening[:]) != magic:
		return errNotPeer
	}
	return readMessage(conn, m)
}
