// Package envelope is the format of the results that once.Do stores, and so of
// those that the middleware, the MCP guard and `onceward run` replay.
//
// Each of those three stores an object with a member that marks it as its own.
// Any other value is an operator's, which each replays as best it can.
package envelope

import (
	"bytes"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/api"
)

// Version is that of the format. Every later release must read it.
const Version = 1

// Of has a value or the reason that it has none, and an error too if the work
// failed for good.
type Of[V any] struct {
	Version int     `json:"onceward"`
	Value   V       `json:"value,omitzero"`
	NotKept string  `json:"not_kept,omitzero"`
	Error   *string `json:"error,omitzero"`

	// Codes identify the error and those that it wrapped. Each is the first 16
	// hexadecimal digits of the SHA-256 of an error's text.
	Codes []string `json:"codes,omitempty"`
}

// Fits reports whether once.Do can store value, with a short error beside it.
func Fits(value any) bool {
	const spare = 256
	data, err := json.Marshal(value, jsontext.EscapeForJS(true))
	return err == nil && len(data) <= api.MaxResultBytes-spare
}

// Text returns an operator's value as text: a string's content, or else its JSON.
func Text(value jsontext.Value) string {
	if text, err := jsontext.AppendUnquote(nil, value); err == nil {
		return string(text)
	}
	return string(value)
}

// TextOrBytes returns data as text, for people to read in the store, unless its
// escapes would take more room than base64 does. Then it returns data, to go as base64.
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
