package display

import (
	"fmt"
	"io"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/onceward/onceward/internal/proto/httpapi"
)

func JSON(w io.Writer, v any) error {
	_, err := w.Write(JSONMarshaler(w)(v))
	return err
}

// JSONMarshaler returns what makes lines of JSON that are fit to be written to w.
func JSONMarshaler(w io.Writer) func(any) []byte {
	if IsTerminal(w) {
		return func(v any) []byte { return printableJSON(httpapi.Marshal(v)) }
	}
	return httpapi.Marshal
}

// printableJSON escapes what JSON allows in a string, but a terminal would act on or hide.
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
