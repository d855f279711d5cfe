package oncehttp

import (
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"time"

	"github.com/onceward/onceward/api/once"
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

	streams  bool // a body that is too long to keep goes to the caller as it comes
	streamed bool
}

func newRecorder(caller http.ResponseWriter, streams bool) *recorder {
	return &recorder{caller: caller, header: caller.Header().Clone(), streams: streams}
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
	case rec.streams:
		rec.send()
		_, _ = rec.caller.Write(data)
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

// finish sends what is still held back, now that its outcome is code.
func (rec *recorder) finish(code once.Code) {
	if code == once.Fenced || code == once.Unrecorded {
		rec.sent.Set(WarningHeader, string(code))
	}
	rec.send()
}

func (rec *recorder) send() {
	if rec.streamed {
		return
	}
	rec.streamed = true
	header := rec.caller.Header()
	clear(header)
	maps.Copy(header, rec.sent)
	delete(header, VerdictHeader)
	delete(header, "Trailer")
	rec.caller.WriteHeader(rec.status)
	if len(rec.body) > 0 {
		_, _ = rec.caller.Write(rec.body)
	}
}
