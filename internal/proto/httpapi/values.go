package httpapi

import (
	"bytes"
	"cmp"
	"errors"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/onceward/onceward/internal/base/duration"
)

// jsonOptions makes the library follow the rules of encoding/json, but leave a stored result as it
// is, so that it appears in a reply byte for byte. In other text the line separators U+2028 and
// U+2029 are escaped, because some readers of JSON Lines would split a record at them.
var jsonOptions = json.JoinOptions(
	jsonv1.DefaultOptionsV1(), jsontext.EscapeForHTML(false), jsontext.EscapeForJS(false),
	json.WithUnmarshalers(json.UnmarshalFromFunc(func(dec *jsontext.Decoder, d *time.Duration) error {
		return json.UnmarshalDecode(dec, (*jsonDuration)(d))
	})),
	json.WithMarshalers(json.JoinMarshalers(writtenAs(func(d time.Duration) jsonDuration { return jsonDuration(d) }),
		writtenAs(func(t time.Time) jsonTime { return jsonTime(t) }), json.MarshalToFunc(func(enc *jsontext.Encoder, text string) error {
			// ContainsAny would decode every rune, since these two are not ASCII.
			if !strings.Contains(text, "\u2028") && !strings.Contains(text, "\u2029") {
				return errors.ErrUnsupported // This tells the library to write it as usual.
			}
			escaped, err := json.Marshal(text, jsontext.EscapeForJS(true), jsontext.AllowInvalidUTF8(true))
			return cmp.Or(err, enc.WriteValue(escaped))
		}))),
)

// writtenAs gives the types of package api that have JSON tags the same durations and times as ours.
func writtenAs[From, To any](convert func(From) To) *json.Marshalers {
	return json.MarshalToFunc(func(enc *jsontext.Encoder, value From) error { return json.MarshalEncode(enc, convert(value)) })
}

// Marshal returns a value of one of the API's own types as a line of JSON.
func Marshal(v any) []byte {
	data, err := json.Marshal(v, jsonOptions)
	if err != nil {
		panic(err) // Every value of those types has a JSON form.
	}
	return append(data, '\n')
}

// Unmarshal reads a reply into v. It ignores the fields that v lacks.
func Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v, jsonOptions) }

// Compact removes the whitespace outside strings and changes nothing else. It reports whether value
// is JSON.
func Compact(value []byte) ([]byte, bool) { return compactAt(0, value) }

// compactAt is [Compact] for a value that is nested depth levels deep.
func compactAt(depth int, value []byte) ([]byte, bool) {
	// In go-json-experiment/json v1.27.2, Value.Compact grows its buffer step by step, and so
	// allocates five times the size of a large value. An encoder writes straight into our buffer,
	// provided that a quarter stays spare (jsontext/encode.go:186).
	compact := bytes.NewBuffer(make([]byte, 0, (len(value)+2*depth+1)*5/4+1))
	enc := jsontext.NewEncoder(compact, jsonOptions)
	for range depth {
		_ = enc.WriteToken(jsontext.BeginArray) // Only the value can be at fault.
	}
	if !utf8.Valid(value) || enc.WriteValue(value) != nil {
		return nil, false
	}
	for range depth {
		_ = enc.WriteToken(jsontext.EndArray)
	}
	return compact.Bytes()[depth : compact.Len()-depth-len("\n")], true
}

// embeddable reports whether a reply can hold result as JSON, byte for byte. Parsers limit nesting
// to 10,000 levels, so the result is checked at the depth that it has in the reply to a batch.
func embeddable(result []byte) bool {
	const depthInReply = 4
	compact, ok := compactAt(depthInReply, result)
	return ok && len(compact) == len(result)
}

// jsonDuration is written with a unit, such as "30s" or "7d".
type jsonDuration time.Duration

func (d jsonDuration) MarshalText() ([]byte, error) {
	return []byte(duration.Format(time.Duration(d))), nil
}

func (d *jsonDuration) UnmarshalText(text []byte) error {
	parsed, err := duration.Parse(string(text))
	*d = jsonDuration(parsed)
	return err
}

// jsonTime is written with a fixed width, so that times also sort as text.
type jsonTime time.Time

func (t jsonTime) MarshalText() ([]byte, error) {
	return time.Time(t).UTC().AppendFormat(nil, "2006-01-02T15:04:05.000000Z"), nil
}

func (t *jsonTime) UnmarshalText(text []byte) error { return (*time.Time)(t).UnmarshalText(text) }
