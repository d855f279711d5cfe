package httpapi

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/base/duration"
)

// Marshal returns one of the API's own types as a line of JSON. It escapes no
// more than JSON requires, which keeps a result's bytes as they were stored.
func Marshal(v any) []byte {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		panic(err) // none of those types has a value that JSON lacks
	}
	return buf.Bytes()
}

// Compact removes the whitespace outside strings, and changes nothing else.
// It reports whether value is JSON.
func Compact(value []byte) ([]byte, bool) {
	if !utf8.Valid(value) || !jsontext.Value(value).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) {
		return nil, false
	}
	if !bytes.ContainsAny(value, " \t\r\n") {
		return bytes.Clone(value), true
	}
	// The library's own Compact allocates five times a value of many elements.
	compact := make([]byte, 0, len(value))
	var quoted, escaped bool
	for _, b := range value {
		if quoted || b > ' ' {
			compact = append(compact, b)
		}
		if b == '"' && !escaped {
			quoted = !quoted
		}
		escaped = b == '\\' && !escaped
	}
	return compact, true
}

// embeddable reports whether a reply can hold result as JSON, byte for byte.
// The brackets stand for the reply's own nesting, since parsers limit depth.
func embeddable(result []byte) bool {
	compact, ok := Compact(result)
	if !ok || len(compact) != len(result) {
		return false
	}
	const mayBeTooDeep = 9000
	return len(result) < mayBeTooDeep || json.Valid(slices.Concat([]byte("[[[["), result, []byte("]]]]")))
}

type jsonDuration time.Duration

func (d jsonDuration) MarshalText() ([]byte, error) {
	return []byte(duration.Format(time.Duration(d))), nil
}

func (d *jsonDuration) UnmarshalText(text []byte) error {
	parsed, err := duration.Parse(string(text))
	*d = jsonDuration(parsed)
	return err
}

// jsonTime has a fixed width, so that times also sort as text.
type jsonTime time.Time

func (t jsonTime) MarshalText() ([]byte, error) {
	// A layout of our own would miss the library's fast path for this one.
	text := time.Time(t).UTC().AppendFormat(make([]byte, 0, 32), time.RFC3339)
	point := len(text) - len("Z")
	text = strconv.AppendInt(text[:point], int64(1e6+time.Time(t).Nanosecond()/1e3), 10)
	text[point] = '.' // in place of the 1 that kept the leading zeros
	return append(text, 'Z'), nil
}

func (t *jsonTime) UnmarshalText(text []byte) error { return (*time.Time)(t).UnmarshalText(text) }
