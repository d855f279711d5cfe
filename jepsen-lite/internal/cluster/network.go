package cluster

import (
	"context"
	"math/rand/v2"
	"net"
	"sync"
	"time"
)

// Link is the way that bytes take from one node to another, whichever of the
// two made the connection.
type Link struct{ From, To *Node }

// Harm is what is wrong with some links.
type Harm struct {
	Links []Link

	// Hold keeps the bytes back, as a network that drops packets does with TCP's.
	// They arrive once it is undone, even if their sender has given up by then.
	Hold bool

	// Reset closes the connections, new ones too, as a firewall that rejects does.
	Reset bool

	// Delay is the longest that bytes take. Each read draws its own, and none
	// overtakes another on its connection.
	Delay time.Duration
}

// Network is the relays between the nodes.
type Network struct {
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	harms   map[*Harm]struct{}
	changed chan struct{} // closed, and replaced, when they change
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

// Harm puts a harm in force.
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

// condition returns the sum of the harms to a link, and when to ask again.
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

// relay returns an address at which from reaches to, whose own is target.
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

// connect relays one connection, until either way of it has ended.
func (n *Network) connect(caller net.Conn, link Link, target string) {
	defer caller.Close()
	callee, err := new(net.Dialer).DialContext(n.life, "tcp", target)
	if err != nil {
		// That the node is down is news too, and must not cross a partition.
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

// parcel is the bytes of one read. The last of a connection has none.
type parcel struct {
	data []byte
	due  time.Time
}

const (
	parcelBytes     = 32 << 10
	parcelsInFlight = 64 // after which the sender feels the link's back pressure
)

func (n *Network) carry(ctx context.Context, to, from net.Conn, link Link) {
	parcels := make(chan parcel, parcelsInFlight)
	n.running.Go(func() {
		buffer := make([]byte, parcelBytes)
		for size := 1; size > 0; {
			size, _ = from.Read(buffer)
			condition, _ := n.condition(link)
			select {
			case parcels <- parcel{append([]byte(nil), buffer[:size]...), time.Now().Add(rand.N(condition.Delay + 1))}:
			case <-ctx.Done():
				return
			}
		}
	})
	for {
		select {
		case p := <-parcels:
			time.Sleep(time.Until(p.due))
			if !n.await(ctx, link) || len(p.data) == 0 {
				return
			}
			if _, err := to.Write(p.data); err != nil {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// await waits while the link holds its bytes, and reports whether it carries them.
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
