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
func (s *survey) checkMarshaler(v reflect.Value) error {
	if v.Kind() != reflect.Struct || !v.CanInterface() {
		return nil
	}
	written, exportedOnly, promoted := jsonOf(v), reflect.New(v.Type()).Elem(), ""
	for f, value := range v.Fields() {
		if f.IsExported() {
			exportedOnly.Field(f.Index[0]).Set(value)
		}
		if f.Anonymous && marshalsItself(f.Type, v.CanAddr()) && (!f.IsExported() || bytes.Equal(jsonOf(value), written)) {
			promoted = f.Name
		}
	}
	for f, value := range v.Fields() {
		switch {
		case f.Tag.Get("json") == "-" || value.IsZero() || isProtobufInternal(v.Type(), f.Name):
		case promoted != "" && f.Name != promoted:
			return lost(v.Type(), f.Name, "is hidden by the marshalling method of "+promoted)
		case f.IsExported() && !isProtobuf(v.Type()):
			if err := s.check(value); err != nil {
				return err
			}
		case !f.IsExported() && bytes.Equal(jsonOf(exportedOnly), written):
			return lost(v.Type(), f.Name, "its marshalling method ignores")
		}
	}
	return nil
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
