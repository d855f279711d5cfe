package oncehttp

import (
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"time"
)

// recorder holds a response back until its outcome is recorded.
//
// Its writes never fail: a handler that stopped because the caller had left
// would leave healthy work in doubt.
type recorder struct {
	caller http.ResponseWriter
	header http.Header // the handler's; it starts as a copy of the caller's
	sent   http.Header // header, when the status was written
	status int
	body   []byte
	length int64

	// A body that is too long to keep goes to the caller as it comes, for as long
	// as there is patience left to wait for it.
	patience           time.Duration
	streaming, dropped bool
}

func newRecorder(caller http.ResponseWriter, patience time.Duration) *recorder {
	return &recorder{caller: caller, header: caller.Header().Clone(), patience: patience}
}

func (rec *recorder) Header() http.Header { return rec.header }

func (rec *recorder) WriteHeader(status int) {
	if status < 100 || status > 999 { // as net/http would, but before it is stored
		panic(fmt.Sprintf("invalid WriteHeader code %d", status))
	}
	if rec.status == 0 && status >= http.StatusOK {
		rec.status, rec.sent = status, rec.header.Clone()
	}
}

func (rec *recorder) Write(data []byte) (int, error) {
	rec.WriteHeader(http.StatusOK)
	switch rec.length += int64(len(data)); {
	case rec.length <= MaxResponseBytes:
		rec.body = append(rec.body, data...)
	case rec.patience > 0:
		rec.stream(data)
	default:
		rec.dropped = true
	}
	return len(data), nil
}

// Flush does nothing. It is there for handlers that insist on an [http.Flusher].
func (rec *recorder) Flush() {}

// SetWriteDeadline serves [http.ResponseController].
func (rec *recorder) SetWriteDeadline(deadline time.Time) error {
	return http.NewResponseController(rec.caller).SetWriteDeadline(deadline)
}

// verdict returns the one that the handler reported, if it did.
func (rec *recorder) verdict() (verdict Verdict, reported bool, _ error) {
	lines := rec.header[VerdictHeader]
	for i, line := range lines {
		before := verdict
		if err := verdict.UnmarshalText([]byte(line)); err != nil {
			return InDoubt, true, fmt.Errorf("%s: %w", VerdictHeader, err)
		} else if i > 0 && verdict != before {
			return InDoubt, true, fmt.Errorf("%s: both %s and %s", VerdictHeader, before, verdict)
		}
	}
	return verdict, len(lines) > 0, nil
}

// declaredLength returns the Content-Length of a response that has a body, or 0.
func (rec *recorder) declaredLength() int64 {
	if rec.status == http.StatusNoContent || rec.status == http.StatusNotModified {
		return 0
	}
	length, _ := strconv.ParseInt(rec.sent.Get("Content-Length"), 10, 64)
	return length
}

// finish sends what is still held back.
func (rec *recorder) finish() {
	if rec.dropped { // a body with its end missing must not look whole
		panic(http.ErrAbortHandler)
	} else if rec.streaming {
		rec.stream(nil) // gives the server's own last flush a deadline
		return
	}
	rec.sendHeader()
	if len(rec.body) > 0 {
		_, _ = rec.caller.Write(rec.body)
	}
}

// stream sends data now. A caller that uses up its patience is cut off.
func (rec *recorder) stream(data []byte) {
	began := time.Now()
	_ = rec.SetWriteDeadline(began.Add(rec.patience))
	if !rec.streaming {
		rec.streaming = true
		rec.sendHeader()
		_, _ = rec.caller.Write(rec.body)
	}
	_, _ = rec.caller.Write(data)
	rec.patience -= time.Since(began)
}

func (rec *recorder) sendHeader() {
	header := rec.caller.Header()
	clear(header)
	maps.Copy(header, rec.sent)
	delete(header, VerdictHeader)
	delete(header, "Trailer")
	rec.caller.WriteHeader(rec.status)
}
