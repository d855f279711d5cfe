package mcpwrap

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/guard/jsonobject"
	"github.com/onceward/onceward/internal/guard/mcpguard"
)

// A write to a pipe succeeds whether or not anybody will read it, so an answer counts
// as delivered only once it has left the pipe. The wrapper looks for that at growing
// intervals, and for readTimeout at most. It also looks at two other moments:
//
//   - as a request arrives, since a call that follows the reading of an answer is meant
//     as a new one, and a call that comes before it is a duplicate;
//   - before each write, since a socket counts its own overhead as unread, so that a
//     later line would hide that the answer has been read.
const (
	readTimeout = 10 * time.Second

	// writeLag is how long a request waits for a write whose bytes may have been read already.
	writeLag = 100 * time.Millisecond
)

// delivery is an answer on its way to the client.
type delivery struct {
	receipt *mcpguard.Receipt
	end     atomic.Int64 // its offset in our output; zero until it has been written

	noting sync.Once
	read   atomic.Bool
}

// deliver writes the response to a request, and tells its receipt what came of that.
func (s *session) deliver(request, response jsonobject.Object, receipt *mcpguard.Receipt) {
	// A client that has given up closes our input and goes on draining our output, as
	// the SDKs do. A script that still wants its answer looks just the same.
	if s.clientLeft.Load() || !receipt.HasEntries() {
		receipt.Lost()
		_ = s.respond(request, response)
		return
	}
	line, d := responseLine(request, response), &delivery{receipt: receipt}
	s.deliveries.Store(d, nil)
	read := s.client.writeTracked(line, &d.end) == nil && s.awaitRead(d)
	s.deliveries.Delete(d)
	if read {
		receipt.Sent()
	} else {
		receipt.Lost()
	}
}

func (s *session) awaitRead(d *delivery) bool {
	poll(readTimeout, func() bool {
		left := s.clientLeft.Load() // Load this first, since a client may read and then leave.
		return s.noteRead(d) || left
	})
	return d.read.Load()
}

// noteRead reports whether the client has read an answer, and if so tells its receipt.
func (s *session) noteRead(d *delivery) bool {
	// The bytes written are counted first, so that a write in between is not taken for read.
	if end, written := d.end.Load(), s.client.written.Load(); end > 0 && !d.read.Load() && s.unread() <= written-end {
		d.noting.Do(d.receipt.Sending)
		d.read.Store(true)
	}
	return d.read.Load()
}

// noteReads notes each answer that the client has read. A client can read an answer
// before its write has returned, so this waits up to wait for a write that has left
// nothing unread.
func (s *session) noteReads(wait time.Duration) {
	deadline := time.Now().Add(wait)
	for key := range s.deliveries.Range {
		d := key.(*delivery)
		if wait > 0 {
			poll(time.Until(deadline), func() bool { return d.end.Load() > 0 || s.unread() > 0 })
		}
		s.noteRead(d)
	}
}
