package display

import (
	"fmt"
	"io"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/onceward/onceward/internal/proto/httpapi"
)

// JSON prints each value as one line of JSON, in the same form as the HTTP API. For a terminal, it
// escapes more than JSON requires.
func JSON[T any](w io.Writer, values ...T) error {
	var lines []byte
	for _, value := range values {
		lines = append(lines, httpapi.Marshal(value)...)
	}
	if IsTerminal(w) {
		lines = printableJSON(lines)
	}
	_, err := w.Write(lines)
	return err
}

// printableJSON escapes the characters that JSON allows in a string, but that a terminal would act
// on or hide.
func printableJSON(line []byte) (escaped []byte) {
	for _, r := range string(line) {
		if r == '\n' || strconv.IsPrint(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return escaped
}
