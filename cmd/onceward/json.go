package main

import (
	"fmt"
	"io"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/onceward/onceward/internal/httpapi"
)

// jsonFor returns v as a line of JSON that is fit to be written to w.
func jsonFor(w io.Writer, v any) []byte {
	line := httpapi.Marshal(v)
	if isTerminal(w) {
		return printableJSON(line)
	}
	return line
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
