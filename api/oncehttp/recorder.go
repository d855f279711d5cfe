package oncehttp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/api/once"
)

// recorder keeps a handler's response, and holds it back from the caller until its
// outcome is recorded. A response that is flushed, or too long to keep, streams to
// the caller instead, and only its end is held back.
//
// Its writes never fail: a handler that stopped because the caller had left
// would leave healthy work in doubt.
type recorder struct {
	work          context.Context // the handler's
	caller        http.ResponseWriter
	outer         http.Header // what middleware in front of the guard has set
	header        http.Header // the handler's; it starts as a copy of outer
	sent          http.Header // header, when the status was written
	status        int
	statusWasLate bool // The status was written after work had ended.
	body          []byte
	length        int64

	writeTimeout time.Duration // how much longer writes may wait for the caller
	streaming    bool
	truncated    bool // The caller has had only a part of the response.
}

// newRecorder returns a recorder that never streams if patience is zero.
func newRecorder(work context.Context, caller http.ResponseWriter, writeTimeout time.Duration) *recorder {
	return &recorder{work: work, caller: caller, outer: caller.Header(), header: caller.Header().Clone(), writeTimeout: writeTimeout}
}

func (rec *recorder) Header() http.Header { return rec.header }

func (rec *recorder) WriteHeader(status int) {
	if status < 100 || status > 999 { // as net/http would, but before it is stored
		panic(fmt.Sprintf("invalid WriteHeader code %d", status))
	}
	if rec.status == 0 && status >= http.StatusOK {
		rec.status, rec.sent, rec.statusWasLate = status, rec.header.Clone(), rec.work.Err() != nil
	}
}

func (rec *recorder) Write(data []byte) (int, error) {
	rec.WriteHeader(http.StatusOK)
	rec.length += int64(len(data))
	if rec.streaming || rec.length > MaxResponseBytes {
		rec.stream(data, false)
	}
	if rec.length <= MaxResponseBytes {
		rec.body = append(rec.body, data...)
	}
	return len(data), nil
}

// Flush starts to stream a success. Any other response waits, so that a caller who
// retries at once finds its outcome recorded. So does a 204, whose header is its end.
func (rec *recorder) Flush() {
	rec.WriteHeader(http.StatusOK)
	if rec.status < http.StatusMultipleChoices && rec.status != http.StatusNoContent {
		rec.stream(nil, true)
	}
}

// SetWriteDeadline serves [http.ResponseController].
func (rec *recorder) SetWriteDeadline(deadline time.Time) error {
	return http.NewResponseController(rec.caller).SetWriteDeadline(deadline)
}

// stream sends data now, after what was held back. A caller that uses up the
// recorder's patience is cut off.
func (rec *recorder) stream(data []byte, flush bool) {
	if rec.writeTimeout <= 0 {
		rec.truncated = true
		return
	}
	began := time.Now()
	_ = rec.SetWriteDeadline(began.Add(rec.writeTimeout))
	if !rec.streaming {
		rec.streaming, rec.outer = true, rec.outer.Clone()
		rec.sendHeld()
	}
	_, _ = rec.caller.Write(data)
	if flush {
		_ = http.NewResponseController(rec.caller).Flush()
	}
	rec.writeTimeout -= time.Since(began)
	_ = rec.SetWriteDeadline(time.Time{}) // In HTTP/2 it would also end a stream that is only quiet.
}

// sendHeld sends the header, and the body so far.
func (rec *recorder) sendHeld() {
	header := rec.caller.Header()
	clear(header)
	maps.Copy(header, rec.sent)
	delete(header, VerdictHeader)
	delete(header, "Trailer")
	if rec.streaming { // A caller that knew the length would not wait for the end.
		delete(header, "Content-Length")
	}
	rec.caller.WriteHeader(rec.status)
	if len(rec.body) > 0 {
		_, _ = rec.caller.Write(rec.body)
	}
}

// finish ends the response, with a warning if it is not empty.
func (rec *recorder) finish(warning once.Code) {
	header, name := rec.sent, WarningHeader
	if rec.streaming {
		header, name = rec.caller.Header(), http.TrailerPrefix+WarningHeader
	}
	if warning != "" {
		header.Set(name, string(warning))
	}
	switch {
	case rec.truncated: // A body with its end missing must not look whole.
		panic(http.ErrAbortHandler)
	case rec.streaming: // The server's own last write needs a deadline too.
		_ = rec.SetWriteDeadline(time.Now().Add(rec.writeTimeout))
	default:
		rec.sendHeld()
	}
}

// dropBody takes back a body that is not whole.
func (rec *recorder) dropBody() {
	rec.body, rec.truncated = nil, rec.streaming
	for _, name := range []string{"Content-Encoding", "Content-Length", "Content-Type"} {
		delete(rec.sent, name)
	}
}

// checkWhole returns an error if the response may lack its end.
func (rec *recorder) checkComplete() error {
	if rec.status == http.StatusNoContent || rec.status == http.StatusNotModified {
		return nil
	}
	declared, err := strconv.ParseInt(rec.sent.Get("Content-Length"), 10, 64)
	switch {
	case declared > rec.length:
		return fmt.Errorf("it has %d of its %d bytes", rec.length, declared)
	case err == nil:
		return nil
	case rec.work.Err() != nil && !rec.statusWasLate:
		return context.Cause(rec.work)
	case rec.length <= MaxResponseBytes && rec.endsInsideJSON():
		return errors.New("it ends inside a JSON value")
	}
	return nil
}

// endsInsideJSON catches a cut that nothing else shows: that of a handler which
// returns early, or of an upstream that ends its bodies by closing the connection.
func (rec *recorder) endsInsideJSON() bool {
	contentType := rec.sent.Get("Content-Type")
	isJSON := strings.Contains(contentType, "json") || contentType == "" && bytes.HasPrefix(rec.body, []byte("{"))
	if !isJSON || rec.sent.Get("Content-Encoding") != "" || jsontext.Value(rec.body).IsValid() {
		return false
	}
	values := jsontext.NewDecoder(bytes.NewReader(rec.body), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for {
		if err := values.SkipValue(); err != nil {
			return errors.Is(err, io.ErrUnexpectedEOF)
		}
	}
}
