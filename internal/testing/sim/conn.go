package sim

import (
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

// window is how many unread bytes a connection holds in each direction before a write blocks.
const window = 4 << 20

// conn is one end of a connection. The network's lock protects it.
type conn struct {
	owner   *Endpoint
	other   *conn
	changed *sync.Cond // shared by both ends

	harm   Harm     // on the link that leads to this end
	inbox  []packet // on their way to this end, in order
	unread int      // the bytes in inbox

	closed, reset    bool
	reading, writing deadline
}

// packet is the bytes of one write.
type packet struct {
	data []byte
	due  time.Time
	last bool // the sender has closed the connection
}

func connect(from, to *Endpoint) (ours, theirs *conn) {
	changed := sync.NewCond(&from.network.mu)
	ours, theirs = &conn{owner: from, changed: changed}, &conn{owner: to, changed: changed}
	ours.other, theirs.other = theirs, ours
	for _, c := range []*conn{ours, theirs} {
		from.network.conns[c] = struct{}{}
		c.applyHarms()
	}
	if from.closed {
		ours.close()
	}
	return ours, theirs
}

func (c *conn) applyHarms() {
	c.harm = c.owner.network.harmOn(Link{c.other.owner.host, c.owner.host})
	if c.harm.Reset {
		c.reset, c.other.reset = true, true
	}
	c.changed.Broadcast()
}

// wake takes the lock, so that it cannot fall between a waiter's look at the time and its wait.
func (c *conn) wake() {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	c.changed.Broadcast()
}

func (c *conn) send(data []byte, last bool) {
	to := c.other
	delay := c.owner.network.delay(to.harm)
	to.inbox, to.unread = append(to.inbox, packet{data, time.Now().Add(delay), last}), to.unread+len(data)
	time.AfterFunc(delay, c.wake)
}

func (c *conn) hasArrived(p *packet) bool { return !c.harm.Hold && !time.Now().Before(p.due) }

// awaitPacket takes the next packet that arrives at one end, unless c is closed or reset first.
func (c *conn) awaitPacket(at *conn) bool {
	for !c.closed && !c.reset {
		if len(at.inbox) > 0 && at.hasArrived(&at.inbox[0]) {
			at.inbox = at.inbox[1:]
			return true
		}
		c.changed.Wait()
	}
	return false
}

// failure returns why an operation with that deadline cannot go on, or nil.
func (c *conn) failure(op string, d *deadline) error {
	var err error
	switch {
	case c.closed:
		err = net.ErrClosed
	case !d.at.IsZero() && !time.Now().Before(d.at):
		err = os.ErrDeadlineExceeded
	case c.reset:
		err = syscall.ECONNRESET
	case op == "write" && c.other.closed && c.hasArrived(&c.inbox[len(c.inbox)-1]):
		err = syscall.EPIPE
	default:
		return nil
	}
	return &net.OpError{Op: op, Net: "tcp", Addr: c.RemoteAddr(), Err: err}
}

func (c *conn) Read(p []byte) (int, error) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	for ; ; c.changed.Wait() {
		if err := c.failure("read", &c.reading); err != nil || len(p) == 0 {
			return 0, err
		}
		if len(c.inbox) == 0 || !c.hasArrived(&c.inbox[0]) {
			continue
		}
		next := &c.inbox[0]
		if next.last {
			return 0, io.EOF
		}
		n := copy(p, next.data)
		next.data, c.unread = next.data[n:], c.unread-n
		if len(next.data) == 0 {
			next.data, c.inbox = nil, c.inbox[1:]
		}
		if c.unread+n >= window {
			c.changed.Broadcast()
		}
		return n, nil
	}
}

func (c *conn) Write(p []byte) (written int, _ error) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	for {
		if err := c.failure("write", &c.writing); err != nil || written == len(p) {
			return written, err
		}
		n := min(len(p)-written, window-c.other.unread)
		if n == 0 {
			c.changed.Wait()
			continue
		}
		c.send(slices.Clone(p[written:written+n]), false)
		written += n
	}
}

func (c *conn) Close() error {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	c.close()
	return nil
}

func (c *conn) close() {
	if c.closed {
		return
	}
	c.closed = true
	c.send(nil, true)
	c.reading.set(c, time.Time{})
	c.writing.set(c, time.Time{})
	delete(c.owner.network.conns, c)
	c.changed.Broadcast()
}

// deadline is a time, and the timer that wakes the connection's waiters then.
type deadline struct {
	at    time.Time
	timer *time.Timer
}

func (d *deadline) set(c *conn, at time.Time) {
	if d.timer != nil {
		d.timer.Stop()
	}
	d.at, d.timer = at, nil
	if !at.IsZero() {
		d.timer = time.AfterFunc(time.Until(at), c.wake)
	}
}

func (c *conn) setDeadlines(at time.Time, deadlines ...*deadline) error {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	for _, d := range deadlines {
		d.set(c, at)
	}
	return nil
}

func (c *conn) SetDeadline(at time.Time) error      { return c.setDeadlines(at, &c.reading, &c.writing) }
func (c *conn) SetReadDeadline(at time.Time) error  { return c.setDeadlines(at, &c.reading) }
func (c *conn) SetWriteDeadline(at time.Time) error { return c.setDeadlines(at, &c.writing) }

func (c *conn) LocalAddr() net.Addr  { return addr(c.owner.host + ":0") }
func (c *conn) RemoteAddr() net.Addr { return c.other.LocalAddr() }
