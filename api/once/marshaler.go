package once

import (
	"bytes"
	"encoding"
	"reflect"

	"github.com/go-json-experiment/json"
)

// marshalsItself reports whether JSON calls a method of t. As in encoding/json, a
// method on *t counts only for a value that has an address.
func marshalsItself(t reflect.Type, addressable bool) bool {
	if addressable && t.Kind() != reflect.Pointer {
		t = reflect.PointerTo(t)
	}
	return t.Implements(reflect.TypeFor[json.Marshaler]()) || t.Implements(reflect.TypeFor[json.MarshalerTo]()) ||
		t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

func unmarshalsItself(t reflect.Type) bool {
	t = reflect.PointerTo(t)
	return t.Implements(reflect.TypeFor[json.Unmarshaler]()) || t.Implements(reflect.TypeFor[json.UnmarshalerFrom]()) ||
		t.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// checkMarshaler looks for what the marshalling method of v leaves out. Only its
// output can show that. If a struct has the JSON of a type that it embeds, such as
// time.Time, the method is that type's and knows no other field. If it has the same
// JSON without its unexported fields, the method ignores them.
//
// That last test would fail the zero of a number such as big.Int or a decimal, whose
// fields hold a precision or an empty buffer. So a type that hides all of its fields and
// reads its own JSON is trusted, unless they are so simple that a copy must equal it.
func (s *survey) checkMarshaler(v reflect.Value) error {
	if v.Kind() != reflect.Struct || !v.CanInterface() {
		return nil
	}
	written, exportedOnly, promoted := jsonOf(v), reflect.New(v.Type()).Elem(), ""
	opaque := unmarshalsItself(v.Type())
	for f, value := range v.Fields() {
		if f.IsExported() {
			opaque = false
			exportedOnly.Field(f.Index[0]).Set(value)
		}
		if f.Anonymous && marshalsItself(f.Type, v.CanAddr()) && (!f.IsExported() || bytes.Equal(jsonOf(value), written)) {
			promoted = f.Name
		}
	}
	readBack := readFlat(v.Type(), written)
	for f, value := range v.Fields() {
		switch {
		case f.Tag.Get("json") == "-" || value.IsZero() || isProtobufInternal(v.Type(), f.Name):
		case promoted != "" && f.Name != promoted:
			return lost(v.Type(), f.Name, "is hidden by the marshalling method of "+promoted)
		case readBack.IsValid() && readBack.Field(f.Index[0]).IsZero():
			return lost(v.Type(), f.Name, "its marshalling methods do not bring back")
		case f.IsExported() && !isProtobuf(v.Type()):
			if err := s.check(value); err != nil {
				return err
			}
		case !f.IsExported() && !opaque && bytes.Equal(jsonOf(exportedOnly), written):
			return lost(v.Type(), f.Name, "its marshalling method ignores")
		}
	}
	return nil
}

// readFlat reads data into a struct of type t, if that has only numbers, strings and
// booleans and reads its own JSON. Otherwise it returns the zero Value.
func readFlat(t reflect.Type, data []byte) reflect.Value {
	for f := range t.Fields() {
		if f.Type.Kind() > reflect.Float64 && f.Type.Kind() != reflect.String {
			return reflect.Value{}
		}
	}
	read := reflect.New(t)
	if !unmarshalsItself(t) || json.Unmarshal(data, read.Interface(), asJSON) != nil {
		return reflect.Value{}
	}
	return read.Elem()
}

// jsonOf returns nil if v has no JSON. That includes a panic in a method that is
// given a value without its unexported fields.
func jsonOf(v reflect.Value) (data []byte) {
	defer func() { _ = recover() }()
	if v.CanAddr() {
		v = v.Addr()
	}
	data, _ = json.Marshal(v.Interface(), asJSON)
	return data
}
