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

	"github.com/onceward/onceward/internal/base/textfile"
)

// maxMessageBytes is the longest line. A longer one ends the session, since nobody
// can be told which request it was or answered.
const maxMessageBytes = 64 << 20

// readLines gives each line that is not blank to use, which may keep it.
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

// writer writes whole lines. After a failure it writes no more, since it may have
// left half of one.
type writer struct {
	to     io.Writer
	before func()     // each write
	failed chan error // if set, gets the first failure

	written atomic.Int64 // counts the bytes of the writes that have returned

	mu  sync.Mutex
	err error
}

// errNotSent is in the error of a line of which no byte was written.
var errNotSent = errors.New("it was not sent")

func (w *writer) writeLine(line []byte) error { return w.writeTracked(line, new(atomic.Int64)) }

// writeTracked sets end to the offset at which the line ends, before any other is written.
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
