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

// recorder is the [http.ResponseWriter] of a guarded handler. It keeps the response, and holds it
// back from the caller until the outcome is recorded. A response that is flushed, or is too long to
// keep, streams to the caller instead, and only its end is held back.
//
// Writes never fail, because a handler that stopped when its caller disconnected would leave
// healthy work in doubt.
type recorder struct {
	work          context.Context // the handler's context
	caller        http.ResponseWriter
	outer         http.Header // what middleware in front of the guard has set
	header        http.Header // the handler's; it starts as a copy of outer
	sent          http.Header // a copy of header from when the status was written
	status        int
	statusWasLate bool // The status was written after the handler's context had ended.
	body          []byte
	length        int64

	writeTimeout time.Duration // how much longer, in total, writes may wait for the caller
	streaming    bool
	truncated    bool // The caller will get only a part of the response.
}

// newRecorder returns a recorder for a response to caller. It never streams if writeTimeout is
// zero.
func newRecorder(work context.Context, caller http.ResponseWriter, writeTimeout time.Duration) *recorder {
	return &recorder{work: work, caller: caller, outer: caller.Header(), header: caller.Header().Clone(), writeTimeout: writeTimeout}
}

func (rec *recorder) Header() http.Header { return rec.header }

func (rec *recorder) WriteHeader(status int) {
	if status < 100 || status > 999 { // Panic as net/http would, but before the status is stored.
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

// Flush starts to stream a 2xx. Any other response is still held back, so that a caller who retries
// at once finds the outcome recorded. So is a 204, because its header is the whole response.
func (rec *recorder) Flush() {
	rec.WriteHeader(http.StatusOK)
	if rec.status < http.StatusMultipleChoices && rec.status != http.StatusNoContent {
		rec.stream(nil, true)
	}
}

// SetWriteDeadline lets the handler set a deadline through [http.ResponseController].
func (rec *recorder) SetWriteDeadline(deadline time.Time) error {
	return http.NewResponseController(rec.caller).SetWriteDeadline(deadline)
}

// stream sends data to the caller now, after anything that was held back. Once a slow caller has
// used up writeTimeout, it is sent nothing more.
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
	// Clear the deadline. In HTTP/2 it would end the stream even while no write is waiting.
	_ = rec.SetWriteDeadline(time.Time{})
}

// sendHeld sends the header, and the body so far.
func (rec *recorder) sendHeld() {
	header := rec.caller.Header()
	clear(header)
	maps.Copy(header, rec.sent)
	delete(header, VerdictHeader)
	delete(header, NoteHeader)
	delete(header, "Trailer")
	if rec.streaming { // A caller that knew the length would not wait for the outcome to be recorded.
		delete(header, "Content-Length")
	}
	rec.caller.WriteHeader(rec.status)
	if len(rec.body) > 0 {
		_, _ = rec.caller.Write(rec.body)
	}
}

// finish sends what remains of the response, with [WarningHeader] if warning is not empty.
func (rec *recorder) finish(warning once.Code) {
	header, name := rec.sent, WarningHeader
	if rec.streaming {
		header, name = rec.caller.Header(), http.TrailerPrefix+WarningHeader
	}
	if warning != "" {
		header.Set(name, string(warning))
	}
	switch {
	case rec.truncated: // Break the connection, so that a partial body does not look complete.
		panic(http.ErrAbortHandler)
	case rec.streaming: // The server's own last write needs a deadline too.
		_ = rec.SetWriteDeadline(time.Now().Add(rec.writeTimeout))
	default:
		rec.sendHeld()
	}
}

// dropBody discards an incomplete body, and the headers that describe it.
func (rec *recorder) dropBody() {
	rec.body, rec.truncated = nil, rec.streaming
	for _, name := range []string{"Content-Encoding", "Content-Length", "Content-Type"} {
		delete(rec.sent, name)
	}
}

// checkComplete returns an error if the response may lack its end. A declared length settles the
// question. Without one, the body is suspect if the handler's context ended after the response had
// begun, or if it stops inside a JSON value.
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

// endsInsideJSON reports whether the body is JSON that stops in the middle of a value. Nothing else
// reveals a truncated body if the handler returns early, or if an upstream ends its bodies by
// closing the connection.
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
