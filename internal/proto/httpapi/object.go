package httpapi

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/textfile"
	"github.com/onceward/onceward/internal/proto/fault"
)

// maxMembers is more fields than any request takes. Among so many, one must be unknown or repeated,
// so there is no need to read on.
const maxMembers = 32

// member is one field of a request.
type member struct {
	name  string
	value jsontext.Value
}

// newDecoder reads any JSON that the grammar allows. A result may repeat names
// and hold half a surrogate pair; the request's own fields are checked by hand.
func newDecoder(data []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// bodyMembers reads a request's body.
func bodyMembers(body []byte) ([]member, *api.Error) {
	body = textfile.Decode(body)
	if !utf8.Valid(body) {
		return nil, fault.Invalid("body: not valid UTF-8")
	}
	return objectMembers("body", body)
}

func objectMembers(what string, data []byte) ([]member, *api.Error) {
	dec := newDecoder(data)
	if dec.PeekKind() != '{' {
		return nil, fault.Invalid(`%s: must be a JSON object, such as {"key":"pay-7"}`, what)
	}
	members := make([]member, 0, 8)
	_, err := dec.ReadToken()
	for err == nil && dec.PeekKind() != '}' {
		if len(members) == maxMembers {
			return members, nil
		}
		var name jsontext.Token
		if name, err = dec.ReadToken(); err == nil {
			m := member{name: name.String()}
			m.value, err = readValue(dec, data)
			members = append(members, m)
		}
	}
	if err == nil {
		_, err = dec.ReadToken()
	}
	if err != nil {
		return nil, fault.Invalid("%s: not valid JSON: %.200s", what, strings.TrimPrefix(err.Error(), "jsontext: "))
	}
	if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, fault.Invalid("%s: has more after its JSON object; send several operations to /v1/batch", what)
	}
	return members, nil
}

// readValue returns the next value as a part of data, which dec is reading.
func readValue(dec *jsontext.Decoder, data []byte) (jsontext.Value, error) {
	value, err := dec.ReadValue()
	end := int(dec.InputOffset())
	return data[end-len(value) : end], err
}

// checkNames refuses a member that is repeated, or that is in neither fields nor also. If a
// misspelt "fingerprint" were ignored, the check that it asks for would be off.
func checkNames(members []member, request string, fields []string, also ...string) *api.Error {
	for i, m := range members {
		if !slices.Contains(fields, m.name) && !slices.Contains(also, m.name) {
			return fault.Invalid("%.60q: unknown field; %s takes %s", m.name, request, strings.Join(fields, ", "))
		}
		if slices.ContainsFunc(members[:i], func(earlier member) bool { return earlier.name == m.name }) {
			return fault.Invalid("%s: given twice", m.name)
		}
	}
	return nil
}

func (m member) null() bool { return m.value.Kind() == 'n' }

// text returns a scalar as text, if it is of the JSON type that its field has.
func (m member) text() (string, *api.Error) {
	kind := m.value.Kind()
	switch m.name {
	case "token", "takeover", "limit":
		if kind != '0' {
			return "", fault.Invalid("%s: must be a number, without quotes", m.name)
		}
	case "free_step", "reconcile", "all_namespaces":
		if kind != 't' && kind != 'f' {
			return "", fault.Invalid("%s: must be true or false, without quotes", m.name)
		}
	case "lease", "ttl", "wait", "older_than":
		if kind != '"' {
			return "", fault.Invalid(`%s: must be a string with a unit, such as "500ms", "30s" or "7d"`, m.name)
		}
	default:
		if kind != '"' {
			return "", fault.Invalid("%s: must be a string", m.name)
		}
	}
	if kind != '"' {
		return string(m.value), nil
	}
	text, err := jsontext.AppendUnquote(nil, m.value)
	if err != nil {
		return "", fault.Invalid("%s: not valid Unicode: it has half a surrogate pair", m.name)
	}
	return string(text), nil
}
