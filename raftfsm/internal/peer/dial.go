package peer

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"sync"
)

// A member can have two addresses: the one in this node's own list, and one that an
// operator has assigned to it since, through the log. Either may be out of date. The
// list is, until the node is restarted; the log is, if a majority have moved at once.

// SetAssigned tells the network where to find assigned addresses. For a member with
// no id, that is the address of its name.
func (n *Network) SetAssigned(assigned func(Member) string) { n.assigned.Store(&assigned) }

// Address returns where a member is meant to be, or "".
func (n *Network) Address(of Member) string {
	if assigned := n.assigned.Load(); assigned != nil {
		return cmp.Or((*assigned)(of), n.addresses[of.Name])
	}
	return n.addresses[of.Name]
}

// Dial opens a stream to a member, at whichever of its addresses answers first. The
// handshake sees to it that no other node does.
func (n *Network) Dial(ctx context.Context, to Member, stream Stream) (net.Conn, error) {
	meant, listed := n.Address(to), n.addresses[to.Name]
	if meant == "" {
		return nil, errUnlisted(to.Name)
	}
	if listed == "" || listed == meant {
		conn, _, err := n.greet(ctx, meant, to, stream)
		return conn, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var conns [2]net.Conn
	var errs [2]error
	var dialling sync.WaitGroup
	for i, address := range [...]string{meant, listed} {
		dialling.Go(func() {
			if conns[i], _, errs[i] = n.greet(ctx, address, to, stream); errs[i] == nil {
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

// Identify asks who is where the named member is meant to be.
func (n *Network) Identify(ctx context.Context, name string) (*Hello, error) {
	address := n.Address(Member{Name: name})
	if address == "" {
		return nil, errUnlisted(name)
	}
	return n.IdentifyAt(ctx, name, address)
}

// IdentifyAt asks who is at an address, which must be a node of that name.
func (n *Network) IdentifyAt(ctx context.Context, name, address string) (*Hello, error) {
	conn, hello, err := n.greet(ctx, address, Member{Name: name}, Stream_IDENTIFY)
	if err != nil {
		return nil, err
	}
	_ = conn.Close()
	return hello, nil
}

func errUnlisted(name string) error { return fmt.Errorf("%q is not in this node's peer list", name) }
