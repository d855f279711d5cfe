package oncehttp

import (
	"net/http"
	"slices"
	"unicode/utf8"

	"github.com/onceward/onceward/internal/envelope"
	"github.com/onceward/onceward/internal/refusal"
)

type response = envelope.Response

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
	stored := response{Status: rec.status, Header: map[string]envelope.Lines{}}
	for name, values := range rec.sent {
		outer, inherited := rec.caller.Header()[name]
		if !slices.Contains(unstored, http.CanonicalHeaderKey(name)) && (!inherited || !slices.Equal(values, outer)) {
			keepHeader(&stored, name, values)
		}
	}
	stored.Body, stored.BodyBase64 = envelope.TextOrBytes(rec.body)
	return stored
}

func keepHeader(r *response, name string, values []string) {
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
	if stored.NotKept || stored.Status == 0 {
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
	header.Set(ReplayedHeader, "true") // again, since an operator's value may have it too
	x.w.WriteHeader(stored.Status)
	if body := slices.Concat(stored.BodyBase64, []byte(stored.Body)); len(body) > 0 {
		_, _ = x.w.Write(body) // the caller may have left
	}
}
