package peer

import (
	"bufio"
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	probeTimeout = Connect + RoundTrip
	redialPause  = 50 * time.Millisecond
	maxRequests  = 1024 // how many may wait for one member's next probe
)

// ServeProbes answers each probe with the result of report.
//
// sentAfter is when the previous probe on the connection was answered. A prober waits for that
// answer before it sends the next probe, so this probe cannot be any older. For a connection's
// first probe, sentAfter is the zero time.
func (n *Network) ServeProbes(report func(probe *Probe, sentAfter time.Time) *Report) {
	listener := n.Accept(Stream_PROBE)
	n.running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			n.running.Go(func() {
				defer conn.Close()
				var answered time.Time
				var probe Probe
				for r := bufio.NewReader(conn); readMessage(r, &probe) == nil; {
					reply := report(&probe, answered)
					answered = time.Now()
					if writeMessage(conn, "", reply) != nil {
						return
					}
				}
			})
		}
	})
}

// Reply is a member's report, or why there is none.
type Reply struct {
	From     Member
	Report   *Report
	Received time.Time
	Err      error
}

// Prober asks members for reports.
//
// Every reply comes from a probe that was sent after [Prober.Ask] was called, so it proves the
// member's state at some moment since the call. Requests that queue up behind a probe in flight
// share the next probe.
type Prober struct {
	network *Network
	next    func() *Probe
	running sync.WaitGroup

	mu    sync.Mutex
	links map[route]*link
}

// Lane is one of the connections over which a member is probed. A probe waits for the one before it in
// its lane, which across a slow network would make some lookups take twice as long.
type Lane int

// The lanes.
const (
	ForUpkeep Lane = iota
	ForLookups
)

type route struct {
	to   Member
	lane Lane
}

// NewProber returns a prober that calls through n. It gets each probe from next, just
// before it sends it.
func NewProber(n *Network, next func() *Probe) *Prober {
	return &Prober{network: n, next: next, links: map[route]*link{}}
}

// Ask returns a channel that gets one reply for each member, within two probe timeouts.
func (p *Prober) Ask(lane Lane, members []Member) <-chan Reply {
	replies := make(chan Reply, len(members))
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, member := range members {
		l := p.links[route{member, lane}]
		if l == nil {
			l = &link{network: p.network, next: p.next, to: member, requests: make(chan chan<- Reply, maxRequests)}
			p.links[route{member, lane}] = l
			p.running.Go(l.run)
		}
		select {
		case l.requests <- replies:
		default:
			replies <- Reply{From: member, Err: errors.New("too many probes are waiting for it")}
		}
	}
	return replies
}

// Keep closes the connections to all nodes other than members.
func (p *Prober) Keep(members []Member) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for r, l := range p.links {
		if !slices.Contains(members, r.to) {
			close(l.requests)
			delete(p.links, r)
		}
	}
}

// Close closes every connection. Close the network first, and do not call Ask afterwards.
func (p *Prober) Close() {
	p.Keep(nil)
	p.running.Wait()
}

// link is the connection to one member, with one probe at a time on it.
type link struct {
	network  *Network
	next     func() *Probe
	to       Member
	requests chan chan<- Reply

	conn       net.Conn
	reader     *bufio.Reader
	sentGossip *Gossip // the last that was sent on conn
	failure    error
	failedAt   time.Time
}

func (l *link) run() {
	defer l.hangUp()
	var waiters []chan<- Reply
	for first := range l.requests {
		waiters = append(waiters[:0], first)
		for range len(l.requests) {
			waiters = append(waiters, <-l.requests)
		}
		reply := Reply{From: l.to, Err: l.failure}
		if time.Since(l.failedAt) >= redialPause {
			reply.Report, reply.Err = l.probe()
			if reply.Err != nil {
				l.hangUp() // a late report must not answer a later probe
				l.failure, l.failedAt = reply.Err, time.Now()
			}
		}
		reply.Received = time.Now()
		for _, waiter := range waiters {
			waiter <- reply
		}
	}
}

func (l *link) probe() (*Report, error) {
	deadline := time.Now().Add(l.network.scaled(probeTimeout))
	if l.conn == nil {
		ctx, cancel := context.WithDeadline(context.Background(), deadline)
		defer cancel()
		conn, err := l.network.Dial(ctx, l.to, Stream_PROBE)
		if err != nil {
			return nil, err
		}
		l.conn, l.reader, l.sentGossip = conn, bufio.NewReader(conn), nil
	}
	_ = l.conn.SetDeadline(deadline)
	probe := l.next()
	if probe.Gossip == l.sentGossip { // lookups probe far more often than the gossip changes
		probe.Gossip = nil
	} else {
		l.sentGossip = probe.Gossip
	}
	if err := writeMessage(l.conn, "", probe); err != nil {
		return nil, err
	}
	report := new(Report)
	return report, readMessage(l.reader, report)
}

func (l *link) hangUp() {
	if l.conn != nil {
		_ = l.conn.Close()
		l.conn = nil
	}
}
