// Package jsonobject reads a JSON object as a list of members, and edits one that is only passing
// through, such as an MCP message. Members keep their order and their exact bytes. So a repeated
// name can be noticed, unknown fields survive an edit, and large numbers lose no digits.
package jsonobject

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Lenient holds options that accept what JavaScript's parser accepts: repeated names, and half of a
// surrogate pair.
var Lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true))

// Object is a JSON object. Its methods never change it; those that edit return a new Object. A nil
// Object behaves as an empty one, so lookups can be chained.
type Object []Member

// Member is one name of an object, with its value.
type Member struct {
	Name    string
	Value   jsontext.Value
	rawName jsontext.Value
}

// Parse returns these errors, or the JSON library's for a fault of syntax.
var (
	ErrNotObject = errors.New("the text is not a JSON object")
	ErrTrailing  = errors.New("the text has more after its JSON object")
)

// Parse reads an object. The result shares data's memory, so data must not change afterwards.
func Parse(data []byte) (Object, error) { return ParseFirst(data, len(data)) }

// ParseFirst is like [Parse], but returns the first limit members and reads no further if there are
// more. That bounds the memory which an object of many tiny members can take.
func ParseFirst(data []byte, limit int) (Object, error) {
	dec := jsontext.NewDecoder(bytes.NewBuffer(data), Lenient)
	// next returns the next name or value as a part of data, and not of the decoder's buffer.
	next := func() (jsontext.Value, error) {
		value, err := dec.ReadValue()
		end := int(dec.InputOffset())
		return data[end-len(value) : end : end], err
	}
	if open, _ := dec.ReadToken(); open.Kind() != '{' {
		return nil, ErrNotObject
	}
	o := make(Object, 0, 8)
	for dec.PeekKind() != '}' {
		if len(o) == limit {
			return o, nil
		}
		rawName, err := next()
		if err != nil {
			return nil, err
		}
		value, err := next()
		if err != nil {
			return nil, err
		}
		name, _ := jsontext.AppendUnquote(nil, rawName) // It replaces half a surrogate pair.
		o = append(o, Member{string(name), value, rawName})
	}
	if _, err := dec.ReadToken(); err != nil {
		return nil, err
	}
	if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, ErrTrailing
	}
	return o, nil
}

// Get returns a member's value, or nil. If the name is repeated it returns the last value, as most
// parsers do.
func (o Object) Get(name string) jsontext.Value {
	for _, m := range slices.Backward(o) {
		if m.Name == name {
			return m.Value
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
		names = append(names, m.Name)
	}
	return names
}

// With returns o with a member set to value. It panics if value cannot be encoded.
func (o Object) With(name string, value any) Object {
	m := Member{name, Value(value), Value(name)}
	if i := slices.IndexFunc(o, func(m Member) bool { return m.Name == name }); i >= 0 {
		return slices.Insert(o.Without(name), i, m)
	}
	return append(slices.Clip(o), m)
}

// Without returns o with no member of this name.
func (o Object) Without(name string) Object {
	return slices.DeleteFunc(slices.Clone(o), func(m Member) bool { return m.Name == name })
}

// JSON returns the object, with no space between its members.
func (o Object) JSON() jsontext.Value {
	data := []byte{'{'}
	for i, m := range o {
		if i > 0 {
			data = append(data, ',')
		}
		data = append(append(append(data, m.rawName...), ':'), m.Value...)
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
