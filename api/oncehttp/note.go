package oncehttp

import (
	"strconv"
	"strings"

	"github.com/onceward/onceward/internal/guard/notes"
)

// NoteHeader is a response header with which a handler adds to the note of a key that it leaves in doubt
// or releases, such as a bank's reference. The guard removes it from the response.
const NoteHeader = "Onceward-Note"

// note returns the record's note, which tells an operator which request the record is for. Path
// segments that may be secrets are replaced by "*".
func (x *exchange) note() string {
	const maxPathBytes = 1 << 10
	escaped := x.target.EscapedPath()
	segments := strings.Split(escaped[:min(len(escaped), maxPathBytes)], "/")
	for i, segment := range segments {
		if !isPublicSegment(segment) {
			segments[i] = "*"
		}
	}
	note := x.method() + " " + strings.Join(segments, "/")
	if x.key != "" {
		note += ", " + x.keySource() + " " + strconv.Quote(x.key)
	}
	if x.opts.Note == nil {
		return note
	}
	if own := x.opts.Note(x.unguarded()); strings.TrimSpace(own) != "" {
		return notes.WithLine(note, own)
	}
	return note
}

// method returns the request's method, cut to a length that suits a note or a log.
func (x *exchange) method() string {
	const maxMethodBytes = 32
	return strings.ToUpper(x.r.Method[:min(len(x.r.Method), maxMethodBytes)])
}

// isPublicSegment reports whether a segment of a path is a word or a short number, such as
// "orders", "7" or "v1". Any other segment may be a secret, as in a link that resets a password.
func isPublicSegment(segment string) bool {
	const maxWordBytes, maxDigits = 20, 5
	digits := strings.TrimPrefix(segment, "v")
	return len(segment) <= maxWordBytes && strings.Trim(segment, "abcdefghijklmnopqrstuvwxyz-_") == "" ||
		len(digits) <= maxDigits && strings.Trim(digits, "0123456789") == ""
}
