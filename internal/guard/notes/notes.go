// Package notes appends lines to a record's note, such as the reason why a key is in doubt. A note
// that it extends stays valid UTF-8 and within the store's limit, so that adding a line never makes
// a write fail.
package notes

import (
	"strings"

	"github.com/onceward/onceward/api"
)

// MaxLineBytes is the length to which an added line is clipped.
const MaxLineBytes = 1 << 10

// WithLine returns note with line appended, its white space collapsed. If the result would be too
// long, the end of note is clipped to make room.
func WithLine(note, line string) string {
	line = Clip(strings.Join(strings.Fields(line), " "), MaxLineBytes)
	if note == "" {
		return line
	}
	return Clip(note, api.MaxNoteBytes-len(line)-1) + "\n" + line
}

// WithLatest appends label and text as one line, like [WithLine]. If the last line of note already
// starts with label, it is replaced, so that repeated calls do not make the note grow.
func WithLatest(note, label, text string) string {
	last := strings.LastIndex(note, "\n")
	if strings.HasPrefix(note[last+1:], label) {
		note = note[:max(last, 0)]
	}
	return WithLine(note, label+text)
}

// Clip returns text as valid UTF-8 of at most limit bytes. Text that was cut ends in an ellipsis.
func Clip(text string, limit int) string {
	const ellipsis = "…"
	text = strings.ToValidUTF8(text, "\uFFFD")
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(ellipsis)], "") + ellipsis
}
