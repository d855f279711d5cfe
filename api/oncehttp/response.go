package oncehttp

import (
	"crypto/rand"
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/onceward/onceward/internal/guard/envelope"
	"github.com/onceward/onceward/internal/guard/refusal"
)

type response = envelope.Response

// unstoredHeaders are not stored, because they apply only to one connection or one caller.
var unstoredHeaders = []string{
	"Connection", "Content-Length", "Date", "Keep-Alive", "Proxy-Connection", "Set-Cookie",
	"Traceresponse", "Trailer", "Transfer-Encoding", "Upgrade", ReplayedHeader, VerdictHeader, NoteHeader,
}

// ownHeader returns the headers that the handler set. It leaves out those from middleware in front
// of the guard, which will set them again on a replay.
func (rec *recorder) ownHeader() http.Header {
	if len(rec.outer) == 0 {
		return rec.sent
	}
	own := maps.Clone(rec.sent)
	maps.DeleteFunc(own, func(name string, values []string) bool {
		outer, inherited := rec.outer[name]
		return inherited && slices.Equal(values, outer)
	})
	return own
}

// stored returns rec in the form in which it is stored. If the response is too large, only its
// status is kept.
func (x *exchange) stored(rec *recorder) response {
	stored := response{Status: rec.status, Header: map[string]envelope.Lines{}}
	size := len(rec.body)
	for name, values := range rec.ownHeader() {
		if !slices.Contains(unstoredHeaders, http.CanonicalHeaderKey(name)) {
			keepHeader(&stored, name, values)
			size += len(name) + len(strings.Join(values, `","`))
		}
	}
	stored.RedirectPath = x.slashRedirect(rec)
	if stored.RedirectPath == "" && isRedirect(rec.status) {
		stored.Credentials = x.credentials(rand.Text())
	}
	stored.Body, stored.BodyBase64 = envelope.TextOrBytes(rec.body)
	// JSON turns one byte into at most six, so a small response is sure to fit, and need not be
	// encoded to find out.
	if rec.length > MaxResponseBytes || size > MaxResponseBytes/8 && !envelope.Fits(stored) {
		return response{Status: rec.status, NotKept: true, Credentials: stored.Credentials}
	}
	return stored
}

// keepHeader adds a header to r. JSON strings must be UTF-8, so a header that is not goes as
// base64.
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

// replay sends a stored response. failed is true if that was committed as a final failure.
func (x *exchange) replay(stored response, failed bool) {
	// A redirect may lead to a login page, and then means only that the first caller was not logged
	// in. It is therefore replayed only to the same credentials and cookies.
	salt, _, _ := strings.Cut(stored.Credentials, " ")
	if salt != "" && stored.Credentials != x.credentials(salt) {
		x.refuse(newRefusal(refusal.OtherCredential, "This request was answered with a redirect when it came with other credentials or cookies, and was not run again. "+
			"Check whether it took effect before you send it under a new key."))
		return
	}
	header := x.w.Header()
	header.Set(ReplayedHeader, "true")
	switch {
	case failed && stored.Status == 0:
		x.refuse(new(refusal.SettledAsFailed))
		return
	case stored.NotKept || stored.Status == 0:
		x.refuse(notKept(stored.Status))
		return
	}
	stored.SetHeader(header)
	header.Set(ReplayedHeader, "true") // A response that an operator stored may have overwritten it.
	x.allowOrigin()
	stored.Send(x.w, failed)
}
