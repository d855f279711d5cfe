package mcpwrap

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/guard/mcpguard"
)

// A write to a pipe succeeds whether or not anybody will read it, so an answer counts as delivered
// only once the client has taken it out of the pipe. The wrapper polls for that, for at most
// readTimeout. It also checks at two other moments:
//
//   - When a request arrives. An identical call is a new action if the client had read the answer
//     by then, and otherwise it is a duplicate.
//   - Before each write. A socket counts its own overhead as unread bytes, so a later line would
//     hide that the answer has been read.
const (
	readTimeout = 10 * time.Second

	// writeLag is how long a new request waits for a write that has not returned, since the client
	// may already have read its bytes.
	writeLag = 100 * time.Millisecond
)

// delivery is an answer on its way to the client.
type delivery struct {
	receipt *mcpguard.Receipt
	end     atomic.Int64 // The offset of its end in our output, or zero until it is written.

	noting sync.Once
	read   atomic.Bool
}

// deliver writes the response to a request, and tells receipt whether the client read it.
func (s *session) deliver(request, response jsonobject.Object, receipt *mcpguard.Receipt) {
	// When an SDK's client gives up, it closes our input and goes on draining our output. A script
	// that still wants its answer looks the same, so once the input is closed we write the answer
	// but count it as lost.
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

// awaitRead reports whether the client reads d before it leaves or readTimeout passes.
func (s *session) awaitRead(d *delivery) bool {
	poll(readTimeout, func() bool {
		left := s.clientLeft.Load() // Load this first, since a client may read and then leave.
		return s.noteRead(d) || left
	})
	return d.read.Load()
}

// noteRead reports whether the client has read an answer, and if so tells its receipt.
func (s *session) noteRead(d *delivery) bool {
	// Load written before calling unread. A write between the two then makes the answer look
	// unread, which is the safe mistake.
	if end, written := d.end.Load(), s.client.written.Load(); end > 0 && !d.read.Load() && s.unread() <= written-end {
		d.noting.Do(d.receipt.Sending)
		d.read.Store(true)
	}
	return d.read.Load()
}

// noteReads calls noteRead for each answer on its way. A client can read an answer before our write
// of it returns. So if a write is under way and nothing is unread, noteReads first waits for it to
// return, for no longer than wait.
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
