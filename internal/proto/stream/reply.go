package stream

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/coder/websocket"
)

// replyTimeout is how long a client has to read a reply, and those ahead of it.
const replyTimeout = 30 * time.Second

// replyWriter is the [http.ResponseWriter] of a request on a stream. It passes the body on as it is
// written, so that a large reply is not copied.
type replyWriter struct {
	*session
	id     uint64
	header http.Header

	message io.WriteCloser // While it is open, no other reply can begin.
	timeout *time.Timer
	err     error
}

func (w *replyWriter) Header() http.Header { return w.header }

func (w *replyWriter) WriteHeader(status int) {
	if w.timeout == nil {
		w.unsent.Add(1)
		w.timeout = time.AfterFunc(replyTimeout, w.cancel) // Ending the stream ends a write that is blocked.
		w.message, w.err = w.ws.Writer(context.Background(), websocket.MessageBinary)
		_, _ = w.Write(head{ID: w.id, Status: status}.encode(w.header))
	}
}

func (w *replyWriter) Write(p []byte) (n int, _ error) {
	w.WriteHeader(http.StatusOK)
	if w.err == nil {
		n, w.err = w.message.Write(p)
	}
	return n, w.err
}

func (w *replyWriter) finish() {
	w.WriteHeader(http.StatusOK)
	defer w.timeout.Stop()
	defer w.unsent.Add(-1)
	if w.err != nil || w.message.Close() != nil {
		w.cancel()
	}
}
