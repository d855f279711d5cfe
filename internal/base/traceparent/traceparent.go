// Package traceparent converts between the text of a W3C traceparent and the 25 bytes that it stands for.
// It knows only version 00, so that whatever it accepts comes back as the same text.
package traceparent

import (
	"encoding/hex"
	"strings"
)

// Size is the length of the packed form: the trace's id in 16 bytes, the span's id in 8, and the flags.
const Size = 25

const textSize = 55

// Valid reports whether text is a traceparent of version 00, with neither id all zeros.
func Valid(text string) bool {
	return text != "" && Unpack(Pack(text)) == text && strings.Trim(text[3:35], "0") != "" && strings.Trim(text[36:52], "0") != ""
}

// TraceID returns the id of the trace in a valid traceparent, and "" for "".
func TraceID(text string) string {
	if len(text) != textSize {
		return ""
	}
	return text[3:35]
}

// Pack returns the bytes of a valid traceparent, and nil for "".
func Pack(text string) []byte {
	if len(text) != textSize {
		return nil
	}
	packed, _ := hex.DecodeString(text[3:35] + text[36:52] + text[53:])
	return packed
}

// Unpack is the inverse of [Pack]. It returns "" unless packed has [Size] bytes.
func Unpack(packed []byte) string {
	if len(packed) != Size {
		return ""
	}
	text := hex.AppendEncode(append(make([]byte, 0, textSize), "00-"...), packed[:16])
	text = hex.AppendEncode(append(text, '-'), packed[16:24])
	return string(hex.AppendEncode(append(text, '-'), packed[24:]))
}
