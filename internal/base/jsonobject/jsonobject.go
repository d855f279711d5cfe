// Package jsonobject reads and edits a JSON object that is only passing through, such as an MCP
// message. The members that are not edited keep their order and their exact bytes, so unknown
// fields survive and large numbers lose no digits.
package jsonobject

import (
	"bytes"
	"errors"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Lenient holds options that accept what JavaScript's parser accepts: repeated names, and half of a
// surrogate pair.
var Lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true))

// Object is a JSON object. Its methods never change it; those that edit return a new Object. A nil
// Object behaves as an empty one, so lookups can be chained.
type Object []member

type member struct {
	name           string
	rawName, value jsontext.Value
}

var errNotObject = errors.New("the text is not exactly one JSON object")

// Parse reads an object. The result shares data's memory, so data must not change afterwards.
func Parse(data []byte) (Object, error) {
	dec := jsontext.NewDecoder(bytes.NewBuffer(data), Lenient)
	// next returns the next name or value as a part of data. After a syntax error it is empty.
	next := func() jsontext.Value {
		value, _ := dec.ReadValue()
		end := int(dec.InputOffset())
		return data[end-len(value) : end : end]
	}
	if open, _ := dec.ReadToken(); open.Kind() != '{' {
		return nil, errNotObject
	}
	o := Object{}
	for dec.PeekKind() != '}' {
		rawName, value := next(), next()
		if len(rawName) == 0 || len(value) == 0 {
			return nil, errNotObject
		}
		o = append(o, member{Text(rawName), rawName, value})
	}
	if string(bytes.Trim(data[dec.InputOffset():], " \t\r\n")) != "}" {
		return nil, errNotObject
	}
	return o, nil
}

// Get returns a member's value, or nil. If the name is repeated it returns the last value, as most
// parsers do.
func (o Object) Get(name string) jsontext.Value {
	for _, m := range slices.Backward(o) {
		if m.name == name {
			return m.value
		}
	}
	return nil
}

// Has reports whether there is such a member, and it is not null.
func (o Object) Has(name string) bool { return o.Get(name) != nil && o.Get(name).Kind() != 'n' }

// True reports whether a member is true.
func (o Object) True(name string) bool { return o.Get(name).Kind() == 't' }

// Text returns a member if it is a string, and otherwise "".
func (o Object) Text(name string) string { return Text(o.Get(name)) }

// Object returns a member if it is an object, and otherwise nil.
func (o Object) Object(name string) Object {
	inner, _ := Parse(o.Get(name))
	return inner
}

// List returns the elements of a member if it is an array, and otherwise nil.
func (o Object) List(name string) []jsontext.Value { return Elements(o.Get(name)) }

// Names returns the names of the members, in their order.
func (o Object) Names() (names []string) {
	for _, m := range o {
		names = append(names, m.name)
	}
	return names
}

// With returns o with a member set to value. It panics if value cannot be encoded.
func (o Object) With(name string, value any) Object {
	m := member{name, Value(name), Value(value)}
	if i := slices.IndexFunc(o, func(m member) bool { return m.name == name }); i >= 0 {
		return slices.Insert(o.Without(name), i, m)
	}
	return append(slices.Clip(o), m)
}

// Without returns o with no member of this name.
func (o Object) Without(name string) Object {
	return slices.DeleteFunc(slices.Clone(o), func(m member) bool { return m.name == name })
}

// JSON returns the object, with no space between its members.
func (o Object) JSON() jsontext.Value {
	data := []byte{'{'}
	for i, m := range o {
		if i > 0 {
			data = append(data, ',')
		}
		data = append(append(append(data, m.rawName...), ':'), m.value...)
	}
	return append(data, '}')
}

// MarshalJSON implements [json.Marshaler].
func (o Object) MarshalJSON() ([]byte, error) { return o.JSON(), nil }

// Value returns the JSON of value. It panics if value cannot be encoded.
func Value(value any) jsontext.Value {
	data, err := json.Marshal(value, Lenient)
	if err != nil {
		panic(err)
	}
	return data
}

// Text returns the content of a string, or "" for any other value.
func Text(value jsontext.Value) (text string) {
	if value.Kind() != '"' || json.Unmarshal(value, &text, Lenient) != nil {
		return ""
	}
	return text
}

// Elements returns the elements of an array, or nil for any other value.
func Elements(value jsontext.Value) (elements []jsontext.Value) {
	if json.Unmarshal(value, &elements, Lenient) != nil {
		return nil
	}
	return elements
}
