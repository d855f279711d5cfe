package cluster

import (
	"context"
	"math/rand/v2"
	"net"
	"sync"
	"time"
)

// Link is one direction of the traffic between two nodes. It covers every connection between them,
// whichever node opened it.
type Link struct{ From, To *Node }

// Harm is a fault on some links.
type Harm struct {
	Links []Link

	// Hold keeps the bytes back. That is how TCP behaves when the network drops packets: the bytes
	// arrive once the fault is undone, even if their sender has given up by then.
	Hold bool

	// Reset closes the connections, including new ones, as a firewall that rejects packets does.
	Reset bool

	// Delay is the longest time for which bytes are delayed. Each read is given a random delay up
	// to that, but bytes never overtake others on the same connection.
	Delay time.Duration
}

// Network is the set of relays between the nodes, and the faults that are in force on them.
type Network struct {
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	harms   map[*Harm]struct{}
	changed chan struct{} // closed, and replaced, whenever harms changes
}

func newNetwork() *Network {
	n := &Network{harms: map[*Harm]struct{}{}, changed: make(chan struct{})}
	n.life, n.end = context.WithCancel(context.Background())
	return n
}

func (n *Network) close() {
	n.end()
	n.running.Wait()
}

// Harm puts a fault in force until undo is called.
func (n *Network) Harm(harm Harm) (undo func()) {
	n.change(func() { n.harms[&harm] = struct{}{} })
	return func() { n.change(func() { delete(n.harms, &harm) }) }
}

func (n *Network) change(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
	close(n.changed)
	n.changed = make(chan struct{})
}

// condition returns the combined effect of the faults on a link, and a channel that is closed when
// that may have changed.
func (n *Network) condition(link Link) (sum Harm, changed <-chan struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for harm := range n.harms {
		for _, harmed := range harm.Links {
			if harmed == link {
				sum.Hold, sum.Reset, sum.Delay = sum.Hold || harm.Hold, sum.Reset || harm.Reset, sum.Delay+harm.Delay
			}
		}
	}
	return sum, n.changed
}

// relay starts a relay for the connections that node from opens to node to, which listens at
// target. It returns the relay's address.
func (n *Network) relay(from, to *Node, target string) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(n.life, func() { _ = listener.Close() })
	n.running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			n.running.Go(func() { n.connect(conn, Link{from, to}, target) })
		}
	})
	return listener.Addr().String(), nil
}

// connect relays one connection, until either direction has ended or the link is reset.
func (n *Network) connect(caller net.Conn, link Link, target string) {
	defer caller.Close()
	callee, err := new(net.Dialer).DialContext(n.life, "tcp", target)
	if err != nil {
		// Closing the connection tells the caller that the node is down. That information must not
		// cross a partition either, so wait until the link back is open.
		n.await(n.life, Link{link.To, link.From})
		return
	}
	defer callee.Close()
	ctx, hangUp := context.WithCancel(n.life)
	n.running.Go(func() { defer hangUp(); n.carry(ctx, callee, caller, link) })
	n.running.Go(func() { defer hangUp(); n.carry(ctx, caller, callee, Link{link.To, link.From}) })
	for ctx.Err() == nil {
		condition, changed := n.condition(link)
		if condition.Reset {
			hangUp()
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	hangUp()
}

// chunk holds the bytes of one read, and the time at which to pass them on. An empty chunk stands
// for the end of the connection.
type chunk struct {
	data []byte
	due  time.Time
}

const (
	chunkBytes     = 32 << 10
	chunksInFlight = 64 // with this many waiting, the relay stops reading from the sender
)

// carry copies one direction of a connection, subject to the faults on its link.
func (n *Network) carry(ctx context.Context, to, from net.Conn, link Link) {
	chunks := make(chan chunk, chunksInFlight)
	n.running.Go(func() {
		buffer := make([]byte, chunkBytes)
		for size := 1; size > 0; {
			size, _ = from.Read(buffer)
			condition, _ := n.condition(link)
			select {
			case chunks <- chunk{append([]byte(nil), buffer[:size]...), time.Now().Add(rand.N(condition.Delay + 1))}:
			case <-ctx.Done():
				return
			}
		}
	})
	for {
		select {
		case c := <-chunks:
			time.Sleep(time.Until(c.due))
			if !n.await(ctx, link) || len(c.data) == 0 {
				return
			}
			if _, err := to.Write(c.data); err != nil {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// await waits for as long as the link holds bytes back. It returns false if the link is reset or
// ctx ends.
func (n *Network) await(ctx context.Context, link Link) bool {
	for {
		condition, changed := n.condition(link)
		if !condition.Hold || condition.Reset {
			return !condition.Reset
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}
