package oncehttp

import (
	"bytes"
	"net/http"
	"slices"
	"unicode/utf8"

	"github.com/onceward/onceward/internal/refusal"
)

// response is the value that a guard stores. Later releases must read it, and
// operators write it by hand to settle a key.
type response struct {
	Status     int         `json:"http_status"`
	Header     http.Header `json:"header,omitempty"`
	Body       string      `json:"body,omitempty"`
	BodyBase64 []byte      `json:"body_base64,omitempty"`
	NotKept    bool        `json:"body_not_kept,omitempty"`
}

// unstored are the headers that belong to one connection or one caller.
var unstored = []string{
	"Connection", "Content-Length", "Date", "Keep-Alive", "Proxy-Connection", "Set-Cookie",
	"Trailer", "Transfer-Encoding", "Upgrade", ReplayedHeader, VerdictHeader,
}

// response returns what to store. That leaves out the headers of middleware in
// front of the guard, which sets them anew on a replay.
func (rec *recorder) response() response {
	if rec.length > MaxResponseBytes {
		return response{Status: rec.status, NotKept: true}
	}
	stored := response{Status: rec.status, Header: http.Header{}}
	for name, values := range rec.sent {
		outer, inherited := rec.caller.Header()[name]
		if !slices.Contains(unstored, http.CanonicalHeaderKey(name)) && (!inherited || !slices.Equal(values, outer)) {
			stored.Header[name] = values
		}
	}
	if isText(rec.body) {
		stored.Body = string(rec.body)
	} else {
		stored.BodyBase64 = rec.body
	}
	return stored
}

// isText reports whether body can be stored for people to read: it is UTF-8, and
// its escapes cost no more than base64 would.
func isText(body []byte) bool {
	escapes := 0
	for _, b := range body {
		switch {
		case b == '"', b == '\\', b == '\n', b == '\r', b == '\t':
			escapes++
		case b < ' ':
			return false
		}
	}
	escapes += 3 * (bytes.Count(body, []byte("\u2028")) + bytes.Count(body, []byte("\u2029")))
	return len(body)+escapes <= MaxResponseBytes*4/3 && utf8.Valid(body)
}

const notKept = "Done, result not kept: this request has been carried out, and was not run again."

// replay sends a stored response.
func (x *exchange) replay(stored response) {
	header := x.w.Header()
	header.Set(ReplayedHeader, "true")
	if stored.Status < http.StatusOK || stored.Status > 999 {
		stored = response{NotKept: true}
	}
	if stored.NotKept {
		x.refuse(refusal.Refusal{Code: refusal.NotKept, Detail: notKept, OriginalStatus: stored.Status})
		return
	}
	for name, values := range stored.Header {
		header[http.CanonicalHeaderKey(name)] = values
	}
	x.w.WriteHeader(stored.Status)
	if body := append(stored.BodyBase64, stored.Body...); len(body) > 0 {
		_, _ = x.w.Write(body) // the caller may have left
	}
}
