package sim

import (
	"context"
	"io"
	"net"
	"sync"
)

// Relays take the TCP connections between real nodes across a simulated network, which runs in real
// time here.
type Relays struct {
	network *Network
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup
}

// NewRelays returns a set of relays that has none yet.
func NewRelays(network *Network) *Relays {
	r := &Relays{network: network}
	r.life, r.end = context.WithCancel(context.Background())
	return r
}

// Close ends the relays and their connections.
func (r *Relays) Close() {
	r.end()
	r.running.Wait()
}

// Open starts a relay for the connections that node from opens to node to, which listens at target.
// It returns the relay's address.
func (r *Relays) Open(from, to, target string) (string, error) {
	entrance, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	exit := r.network.Attach(to).Listen("from-" + from)
	r.forward(entrance, r.network.Attach(from).Dial, exit.Addr().String())
	r.forward(exit, new(net.Dialer).DialContext, target)
	return entrance.Addr().String(), nil
}

// forward joins each connection that the listener accepts to a new one, until either has ended.
func (r *Relays) forward(listener net.Listener, dial func(context.Context, string, string) (net.Conn, error), address string) {
	context.AfterFunc(r.life, func() { _ = listener.Close() })
	join := func(caller net.Conn) {
		defer caller.Close()
		callee, err := dial(r.life, "tcp", address)
		if err != nil {
			return
		}
		defer callee.Close()
		ctx, hangUp := context.WithCancel(r.life)
		defer hangUp()
		r.running.Go(func() { _, _ = io.Copy(callee, caller); hangUp() })
		r.running.Go(func() { _, _ = io.Copy(caller, callee); hangUp() })
		<-ctx.Done()
	}
	r.running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			r.running.Go(func() { join(conn) })
		}
	})
}
