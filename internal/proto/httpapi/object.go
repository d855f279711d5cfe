package httpapi

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/base/textfile"
	"github.com/onceward/onceward/internal/proto/fault"
)

// maxMembers is more fields than any request takes. Among so many, one must be unknown or repeated,
// so there is no need to read on.
const maxMembers = 32

// member is one field of a request.
type member = jsonobject.Member

// bodyMembers reads a request's body.
func bodyMembers(body []byte) ([]member, *api.Error) {
	body = textfile.Decode(body)
	if !utf8.Valid(body) {
		return nil, fault.Invalid("body: not valid UTF-8")
	}
	return objectMembers("body", body)
}

func objectMembers(what string, data []byte) ([]member, *api.Error) {
	members, err := jsonobject.ParseFirst(data, maxMembers)
	switch {
	case errors.Is(err, jsonobject.ErrNotObject):
		return nil, fault.Invalid(`%s: must be a JSON object, such as {"key":"pay-7"}`, what)
	case errors.Is(err, jsonobject.ErrTrailing):
		return nil, fault.Invalid("%s: has more after its JSON object; send several operations to /v1/batch", what)
	case err != nil:
		return nil, fault.Invalid("%s: not valid JSON: %.200s", what, strings.TrimPrefix(err.Error(), "jsontext: "))
	}
	return members, nil
}

// checkNames refuses a member that is repeated, or that is in neither fields nor also. If a
// misspelt "fingerprint" were ignored, the check that it asks for would be off.
func checkNames(members []member, request string, fields []string, also ...string) *api.Error {
	for i, m := range members {
		if !slices.Contains(fields, m.Name) && !slices.Contains(also, m.Name) {
			return fault.Invalid("%.60q: unknown field; %s takes %s", m.Name, request, cmp.Or(strings.Join(fields, ", "), "none"))
		}
		if slices.ContainsFunc(members[:i], func(earlier member) bool { return earlier.Name == m.Name }) {
			return fault.Invalid("%s: given twice", m.Name)
		}
	}
	return nil
}

// eachField reads a body that may have each of fields once, and calls set with the text of every
// field that is not null. It stops at the first error.
func eachField(body []byte, request string, fields []string, set func(name, text string) *api.Error) *api.Error {
	members, err := bodyMembers(body)
	if err == nil {
		err = checkNames(members, request, fields)
	}
	for _, m := range members {
		if err == nil && !isNull(m) {
			text, invalid := textOf(m)
			err = cmp.Or(invalid, set(m.Name, text))
		}
	}
	return err
}

func isNull(m member) bool { return m.Value.Kind() == 'n' }

// textOf returns a scalar as text, if it is of the JSON type that its field has.
func textOf(m member) (string, *api.Error) {
	kind := m.Value.Kind()
	switch m.Name {
	case "token", "takeover", "limit", "index", "max_bytes", "max_open", "rate":
		if kind != '0' {
			return "", fault.Invalid("%s: must be a number, without quotes", m.Name)
		}
	case "free_step", "reconcile", "all_namespaces":
		if kind != 't' && kind != 'f' {
			return "", fault.Invalid("%s: must be true or false, without quotes", m.Name)
		}
	case "lease", "ttl", "wait", "older_than", "max_ttl", "keep_history":
		if kind != '"' {
			return "", fault.Invalid(`%s: must be a string with a unit, such as "500ms", "30s" or "7d"`, m.Name)
		}
	default:
		if kind != '"' {
			return "", fault.Invalid("%s: must be a string", m.Name)
		}
	}
	if kind != '"' {
		return string(m.Value), nil
	}
	text, err := jsontext.AppendUnquote(nil, m.Value)
	if err != nil {
		return "", fault.Invalid("%s: not valid Unicode: it has half a surrogate pair", m.Name)
	}
	return string(text), nil
}
