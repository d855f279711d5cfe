package peer

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"sync"
)

// A member can have two addresses: the one in this node's peer list, and one that an operator has
// assigned through the log by adding or moving the member. Either may be out of date. The peer list
// stays stale until this node is restarted with a new one. The log stays stale if a majority have
// moved at once, because no change can then commit.

// SetAssigned tells the network how to look up assigned addresses. Given a member with no id, the
// function must look it up by name.
func (n *Network) SetAssigned(assigned func(Member) string) { n.assigned.Store(&assigned) }

// Address returns a member's assigned address, or else its address in the peer list, or "".
func (n *Network) Address(of Member) string {
	if assigned := n.assigned.Load(); assigned != nil {
		return cmp.Or((*assigned)(of), n.addresses[of.Name])
	}
	return n.addresses[of.Name]
}

// Dial opens a stream to a member, at whichever of its addresses answers first. The handshake makes
// sure that the node there is that member.
func (n *Network) Dial(ctx context.Context, to Member, stream Stream) (net.Conn, error) {
	preferred, listed := n.Address(to), n.addresses[to.Name]
	if preferred == "" {
		return nil, errUnlisted(to.Name)
	}
	if listed == "" || listed == preferred {
		conn, _, err := n.connect(ctx, preferred, to, stream)
		return conn, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var conns [2]net.Conn
	var errs [2]error
	var dialling sync.WaitGroup
	for i, address := range [...]string{preferred, listed} {
		dialling.Go(func() {
			conns[i], _, errs[i] = n.connect(ctx, address, to, stream)
			if errs[i] == nil {
				cancel()
			}
		})
	}
	dialling.Wait()
	switch {
	case errs[0] != nil && errs[1] == nil:
		return conns[1], nil
	case errs[1] == nil:
		_ = conns[1].Close()
	}
	return conns[0], errs[0]
}

// Identify returns the Hello of the node at the named member's address, whatever its id.
func (n *Network) Identify(ctx context.Context, name string) (*Hello, error) {
	address := n.Address(Member{Name: name})
	if address == "" {
		return nil, errUnlisted(name)
	}
	return n.IdentifyAt(ctx, name, address)
}

// IdentifyAt returns the Hello of the node at an address. It fails if that node has another name.
func (n *Network) IdentifyAt(ctx context.Context, name, address string) (*Hello, error) {
	conn, hello, err := n.connect(ctx, address, Member{Name: name}, Stream_IDENTIFY)
	if err != nil {
		return nil, err
	}
	_ = conn.Close()
	return hello, nil
}

func errUnlisted(name string) error { return fmt.Errorf("%q is not in this node's peer list", name) }
