// Package notes adds to a record's note, within its limits.
package notes

import (
	"strings"

	"github.com/onceward/onceward/api"
)

// MaxLineBytes bounds a line that is added.
const MaxLineBytes = 1 << 10

// CopyOf starts the note of a record that holds a copy of another key's result. That
// key follows it.
const CopyOf = "the result of the key "

// WithLine returns note with one more line. The end of note makes room for it.
func WithLine(note, line string) string {
	line = Clip(strings.Join(strings.Fields(line), " "), MaxLineBytes)
	if note == "" {
		return line
	}
	return Clip(note, api.MaxNoteBytes-len(line)-1) + "\n" + line
}

// WithLatest is [WithLine] for a line that is written again and again. The line starts
// with label, and replaces the last one that was added if that does too.
func WithLatest(note, label, text string) string {
	last := strings.LastIndex(note, "\n")
	if strings.HasPrefix(note[last+1:], label) {
		note = note[:max(last, 0)]
	}
	return WithLine(note, label+text)
}

// Clip returns text as valid UTF-8 of at most limit bytes.
func Clip(text string, limit int) string {
	const ellipsis = "…"
	text = strings.ToValidUTF8(text, "\uFFFD")
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(ellipsis)], "") + ellipsis
}
