package mcpwrap

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/onceward/onceward/cmd/onceward/internal/mcphttp"
	"github.com/onceward/onceward/internal/base/textfile"
)

// maxMessageBytes limits the length of a line. A longer line ends the session, because we cannot
// read its id, and so cannot fail just the request that it belongs to.
const maxMessageBytes = mcphttp.MaxMessageBytes

// readLines calls use with each line that is not blank. use may keep the slice.
func readLines(r io.Reader, use func([]byte)) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 64<<10), maxMessageBytes)
	for lines.Scan() {
		// Programs on Windows may write a byte order mark. Decoding drops it, and copies the line.
		if line := bytes.TrimSpace(textfile.Decode(lines.Bytes())); len(line) > 0 {
			use(line)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("a message is over the limit of %d bytes", maxMessageBytes)
	}
	return lines.Err()
}

// writer writes whole lines, and is safe for concurrent use. After a failure it writes nothing
// more, because it may have left half a line.
type writer struct {
	to     io.Writer
	before func()     // Called before each write, with mu held.
	failed chan error // If it is set, it receives the first error.

	written atomic.Int64 // Counts the bytes of the writes that have returned.

	mu  sync.Mutex
	err error
}

// errNotSent is wrapped in the error for a line of which no byte was written. It proves that the
// server did not get the request.
var errNotSent = errors.New("it was not sent")

func (w *writer) writeLine(line []byte) error { return w.writeTracked(line, new(atomic.Int64)) }

// writeTracked writes line. If that succeeds, it stores the offset of the line's end in end before
// any other line is written.
func (w *writer) writeTracked(line []byte, end *atomic.Int64) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil {
		w.before()
		n, err := w.to.Write(append(slices.Clip(line), '\n'))
		written := w.written.Add(int64(n))
		if err == nil {
			end.Store(written)
			return nil
		}
		w.err = err
		if w.failed != nil {
			w.failed <- err
		}
		if n > 0 {
			return err
		}
	}
	return fmt.Errorf("%w: %w", errNotSent, w.err)
}
