package stream

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/coder/websocket"
)

const (
	// replyTimeout is how long a client has to read a reply, and those ahead of it.
	replyTimeout = 30 * time.Second

	smallReplyBytes = 768
)

// replyWriter is the [http.ResponseWriter] of a request on a stream. A small reply is sent in one
// piece. A large one is passed on as it is written, so that it is not copied.
type replyWriter struct {
	*session
	id     uint64
	header http.Header

	unwritten []byte
	message   io.WriteCloser // While it is open, no other reply can begin.
	timeout   *time.Timer
	err       error
}

func (w *replyWriter) Header() http.Header { return w.header }

// SetWriteDeadline does nothing, because replyTimeout applies. Without it, each call of
// [http.ResponseController.SetWriteDeadline] would format an error.
func (*replyWriter) SetWriteDeadline(time.Time) error { return nil }

func (w *replyWriter) WriteHeader(status int) {
	if w.timeout != nil {
		return
	}
	w.unsent.Add(1)
	w.timeout = time.AfterFunc(replyTimeout, w.cancel) // Ending the stream ends a write that is blocked.
	var ok bool
	if w.unwritten, ok = (message{id: w.id, subject: strconv.Itoa(status), header: w.header}).head(smallReplyBytes); !ok {
		w.err = errGarbled
	}
}

func (w *replyWriter) Write(p []byte) (n int, _ error) {
	w.WriteHeader(http.StatusOK)
	if w.err == nil && w.message == nil {
		if len(w.unwritten)+len(p) <= cap(w.unwritten) {
			w.unwritten = append(w.unwritten, p...)
			return len(p), nil
		}
		if w.message, w.err = w.ws.Writer(context.Background(), websocket.MessageBinary); w.err == nil {
			_, w.err = w.message.Write(w.unwritten)
		}
	}
	if w.err == nil {
		n, w.err = w.message.Write(p)
	}
	return n, w.err
}

func (w *replyWriter) finish() {
	w.WriteHeader(http.StatusOK)
	defer w.timeout.Stop()
	defer w.unsent.Add(-1)
	switch {
	case w.err != nil:
	case w.message != nil:
		w.err = w.message.Close()
	default:
		w.err = w.ws.Write(context.Background(), websocket.MessageBinary, w.unwritten)
	}
	if w.err != nil {
		w.cancel()
	}
}
