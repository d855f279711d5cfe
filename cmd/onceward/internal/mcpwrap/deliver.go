package mcpwrap

import (
	"time"

	"github.com/onceward/onceward/internal/jsonobject"
	"github.com/onceward/onceward/internal/mcpguard"
)

// A write to a pipe succeeds whether or not anybody will read it. So the wrapper
// looks, at growing intervals and for readTimeout at most, until the pipe is empty.
const (
	firstReadPause = 20 * time.Microsecond
	lastReadPause  = 10 * time.Millisecond
	readTimeout    = 10 * time.Second
)

// deliver writes the response to a request, and tells its receipt what came of that.
func (s *session) deliver(request, response jsonobject.Object, receipt *mcpguard.Receipt) {
	if s.clientLeft.Load() { // What still reads our output is likely to discard it.
		receipt.Lost()
	}
	receipt.Sending()
	if err := s.respond(request, response); err == nil && receipt.Owed() && s.awaitRead() {
		receipt.Sent()
	} else {
		receipt.Lost()
	}
}

// awaitRead reports whether the client has read all that it was sent.
func (s *session) awaitRead() bool {
	giveUp := time.Now().Add(readTimeout)
	for pause := firstReadPause; ; pause = min(2*pause, lastReadPause) {
		last := s.clientLeft.Load() || time.Now().After(giveUp)
		if read := !hasUnread(s.client.to); read || last {
			return read
		}
		time.Sleep(pause)
	}
}
