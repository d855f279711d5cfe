// Package textfile turns the text that users supply into UTF-8. Every such file,
// stream or request body is read through it, so that what Notepad or PowerShell
// has saved means the same everywhere.
//
// A byte order mark at the start names the encoding, UTF-8 or UTF-16, and is
// dropped. Text without one passes through unchanged: nothing is guessed.
package textfile

import (
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

func decoder() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// NewReader returns a reader of the text of r, as UTF-8.
func NewReader(r io.Reader) io.Reader { return transform.NewReader(r, decoder()) }

// Decode returns the text of data as UTF-8, in a new slice.
func Decode(data []byte) []byte {
	text, _, _ := transform.Bytes(decoder(), data) // Neither encoding's decoder can fail.
	return text
}
