package display

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/onceward/onceward/internal/proto/httpapi"
)

// JSON prints v as one line of JSON, in the same form as the HTTP API.
func JSON(w io.Writer, v any) error {
	_, err := w.Write(marshalerFor(w)(v))
	return err
}

// JSONLines prints one line of JSON for each item, after converting it.
func JSONLines[T, J any](w io.Writer, items []T, convert func(T) J) error {
	out, marshal := bufio.NewWriterSize(w, bufferBytes), marshalerFor(w)
	for _, item := range items {
		_, _ = out.Write(marshal(convert(item))) // Flush returns the first error.
	}
	return out.Flush()
}

// marshalerFor returns a function that encodes a line of JSON for w. For a terminal, it escapes
// more than JSON requires.
func marshalerFor(w io.Writer) func(any) []byte {
	if IsTerminal(w) {
		return func(v any) []byte { return printableJSON(httpapi.Marshal(v)) }
	}
	return httpapi.Marshal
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
