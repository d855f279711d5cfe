// Package buffers reuses the memory of replies, which are garbage as soon as they have been decoded.
// A client's heap is small, so each byte that it allocates brings the next collection much closer.
package buffers

import (
	"bytes"
	"sync"
)

// maxKeptBytes keeps one large reply from holding its memory for as long as small ones follow.
const maxKeptBytes = 1 << 20

var pool = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Get returns an empty buffer.
func Get() *bytes.Buffer { return pool.Get().(*bytes.Buffer) }

// Put takes back a buffer whose bytes are no longer in use.
func Put(b *bytes.Buffer) {
	if b.Cap() <= maxKeptBytes {
		b.Reset()
		pool.Put(b)
	}
}
