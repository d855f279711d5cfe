// Package envelope defines the format of the results that once.Do stores, and of the values that
// the HTTP middleware, the MCP guard and `onceward run` put in them. Every later release must be
// able to read what is stored in these formats.
//
// Each of the three guards stores a JSON object with a member that identifies it. A value without
// that member is taken to come from an operator who settled the key, and each guard replays it as
// best it can.
package envelope

import (
	"bytes"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/api"
)

// Version is the version of the format.
const Version = 1

// Of is a stored result whose value has the type V. It has either a Value or, in NotKept, the
// reason why the value could not be stored. It also has an Error if the work failed for good.
type Of[V any] struct {
	Version int     `json:"onceward"`
	Value   V       `json:"value,omitzero"`
	NotKept string  `json:"not_kept,omitzero"`
	Error   *string `json:"error,omitzero"`

	// Codes identify the error and those that it wrapped. Each is the first 16
	// hexadecimal digits of the SHA-256 of an error's text.
	Codes []string `json:"codes,omitempty"`
}

// Fits reports whether value is small enough for once.Do to store it, with a short error beside it.
func Fits(value any) bool {
	const spare = 256
	data, err := json.Marshal(value, jsontext.EscapeForJS(true))
	return err == nil && len(data) <= api.MaxResultBytes-spare
}

// Text returns an operator's value as text. That is the content of a JSON string, and the JSON
// itself for any other value.
func Text(value jsontext.Value) string {
	if text, err := jsontext.AppendUnquote(nil, value); err == nil {
		return string(text)
	}
	return string(value)
}

// TextOrBytes returns data in one of its two results, and leaves the other empty. It prefers the
// string, which people can read in the store. It returns the bytes, which JSON writes as base64, if
// data is not UTF-8 or if its escapes would take more room than base64.
func TextOrBytes(data []byte) (string, []byte) {
	escapes := 3 * (bytes.Count(data, []byte("\u2028")) + bytes.Count(data, []byte("\u2029")))
	for _, b := range data {
		switch {
		case b == '"', b == '\\', b == '\n', b == '\r', b == '\t':
			escapes++
		case b < ' ':
			escapes += len(`u0000`)
		}
	}
	if escapes > len(data)/3+16 || !utf8.Valid(data) {
		return "", data
	}
	return string(data), nil
}
