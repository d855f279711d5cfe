package oncehttp

import (
	"net/http"
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/envelope"
	"github.com/onceward/onceward/internal/refusal"
)

// response is the value that a guard stores. Later releases must read it, and
// operators write it by hand to settle a key.
type response struct {
	Status       int                 `json:"http_status"`
	Header       map[string]lines    `json:"header,omitempty"`
	HeaderBase64 map[string][][]byte `json:"header_base64,omitempty"` // those that are not UTF-8
	Body         string              `json:"body,omitempty"`
	BodyBase64   []byte              `json:"body_base64,omitempty"`
	NotKept      bool                `json:"body_not_kept,omitempty"`
}

// lines are the values of one header. An operator may write one with no brackets.
type lines []string

func (l *lines) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		*l = lines{envelope.Text(data)}
		return nil
	}
	return json.Unmarshal(data, (*[]string)(l))
}

// UnmarshalJSON takes a value with no status, which is an operator's, as the body
// of a 200.
func (r *response) UnmarshalJSON(data []byte) error {
	if envelope.Has(data, "http_status") {
		type fields response
		return json.Unmarshal(data, (*fields)(r))
	}
	contentType := "application/json"
	if data[0] == '"' {
		contentType = "text/plain; charset=utf-8"
	}
	*r = response{Status: http.StatusOK, Header: map[string]lines{"Content-Type": {contentType}}, Body: envelope.Text(data)}
	return nil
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
	stored := response{Status: rec.status, Header: map[string]lines{}}
	for name, values := range rec.sent {
		outer, inherited := rec.caller.Header()[name]
		if !slices.Contains(unstored, http.CanonicalHeaderKey(name)) && (!inherited || !slices.Equal(values, outer)) {
			stored.keep(name, values)
		}
	}
	stored.Body, stored.BodyBase64 = envelope.TextOrBytes(rec.body)
	return stored
}

func (r *response) keep(name string, values []string) {
	if !slices.ContainsFunc(values, func(value string) bool { return !utf8.ValidString(value) }) {
		r.Header[name] = values
		return
	}
	if r.HeaderBase64 == nil {
		r.HeaderBase64 = map[string][][]byte{}
	}
	for _, value := range values {
		r.HeaderBase64[name] = append(r.HeaderBase64[name], []byte(value))
	}
}

const notKept = "Done, result not kept: this request has had its answer, and was not run again."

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
	for name, values := range stored.HeaderBase64 {
		header.Del(name)
		for _, value := range values {
			header.Add(name, string(value))
		}
	}
	x.w.WriteHeader(stored.Status)
	if body := slices.Concat(stored.BodyBase64, []byte(stored.Body)); len(body) > 0 {
		_, _ = x.w.Write(body) // the caller may have left
	}
}
