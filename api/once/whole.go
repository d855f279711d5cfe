package once

import (
	"bytes"
	"cmp"
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
)

// survey looks through a value for data that its JSON leaves out in silence.
// The value must have been marshalled already, which rules out a cycle.
//
// What a type says of its own JSON is taken as meant: a marshalling method, or
// the tag `json:"-"`. A field that is zero has nothing to lose.
type survey struct {
	// custom is set if the value has a marshalling method that is not known to
	// have an inverse.
	custom bool
}

// check returns an error that names the first field of v that JSON loses.
func (s *survey) check(v reflect.Value) error {
	if !v.IsValid() || isPlain(v.Type()) {
		return nil
	}
	if kind := v.Kind(); kind == reflect.Pointer || kind == reflect.Interface {
		return s.check(v.Elem())
	}
	if marshalsItself(v.Type(), v.CanAddr()) {
		s.custom = s.custom || v.Type() != reflect.TypeFor[time.Time]()
		return checkPromoted(v)
	}
	switch v.Kind() {
	case reflect.Struct:
		return s.checkStruct(v)
	case reflect.Slice, reflect.Array, reflect.Map:
		for _, element := range v.Seq2() {
			if err := s.check(element); err != nil {
				return err
			}
		}
	}
	return nil
}

var plainTypes sync.Map // the answer of isPlain for each reflect.Type

// isPlain reports whether JSON keeps all of any value of t. Most types are plain,
// and their values then need no survey.
func isPlain(t reflect.Type) bool {
	// Until the answer is known it is false, which also ends a recursive type's descent.
	if known, ok := plainTypes.LoadOrStore(t, false); ok {
		return known.(bool)
	}
	plain := t.Kind() != reflect.Interface && !marshalsItself(t, true)
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		plain = plain && isPlain(t.Elem())
	case reflect.Struct:
		for f := range t.Fields() {
			plain = plain && f.IsExported() && !f.Anonymous && isPlain(f.Type)
		}
	}
	plainTypes.Store(t, plain)
	return plain
}

func (s *survey) checkStruct(v reflect.Value) error {
	fields := fieldsOf(v, 0)
	for i, f := range fields {
		if f.value.IsZero() {
			continue
		}
		if f.name == "" {
			return lost(f.owner, f.goName, "is not exported")
		}
		for j, rival := range fields {
			if i != j && rival.name == f.name && rival.depth <= f.depth {
				return lost(f.owner, f.goName, "has the same name in JSON as another field")
			}
		}
		if err := s.check(f.value); err != nil {
			return err
		}
	}
	return nil
}

func lost(owner reflect.Type, field, why string) error {
	return fmt.Errorf("JSON would lose the field %s of %s, which %s; give it a place in JSON, or tag it `json:\"-\"` if it does not matter", field, owner, why)
}

// field is a field of a struct, or of a struct that is embedded in it.
type field struct {
	owner  reflect.Type
	goName string
	name   string // in JSON; empty if the field is not exported
	depth  int    // of embedding; of two fields with one name, JSON keeps only a shallower one
	value  reflect.Value
}

// protobufInternals are the fields of a generated message that are not its content.
var protobufInternals = []string{"state", "sizeCache", "unknownFields"}

func fieldsOf(v reflect.Value, depth int) []field {
	fields := make([]field, 0, v.NumField())
	for f, value := range v.Fields() {
		tag := f.Tag.Get("json")
		name, _, _ := strings.Cut(tag, ",")
		switch {
		case tag == "-":
		case f.Anonymous && name == "" && reflect.Indirect(value).Kind() == reflect.Struct:
			fields = append(fields, fieldsOf(reflect.Indirect(value), depth+1)...)
		case f.IsExported() || f.Anonymous && name != "":
			fields = append(fields, field{v.Type(), f.Name, cmp.Or(name, f.Name), depth, value})
		case !slices.Contains(protobufInternals, f.Name) || !isProtobuf(v.Type()):
			fields = append(fields, field{v.Type(), f.Name, "", depth, value})
		}
	}
	return fields
}

// isProtobuf reports whether the struct t is a generated protobuf message.
func isProtobuf(t reflect.Type) bool {
	return t.NumField() > 0 && t.Field(0).Type.String() == "impl.MessageState"
}

// marshalsItself reports whether JSON calls a method of t. As in encoding/json, a
// method on *t counts only for a value that has an address.
func marshalsItself(t reflect.Type, addressable bool) bool {
	if addressable {
		t = reflect.PointerTo(t)
	}
	return t.Implements(reflect.TypeFor[json.Marshaler]()) || t.Implements(reflect.TypeFor[json.MarshalerTo]()) ||
		t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

// checkPromoted catches a struct that has its marshalling method only because it
// embeds a type such as time.Time. Its JSON is then that of the one field.
func checkPromoted(v reflect.Value) error {
	if v.Kind() != reflect.Struct || !v.CanInterface() {
		return nil
	}
	for embedded, inner := range v.Fields() {
		if !embedded.Anonymous || !marshalsItself(embedded.Type, v.CanAddr()) && !marshalsItself(embedded.Type, false) ||
			inner.CanInterface() && !bytes.Equal(jsonOf(inner), jsonOf(v)) {
			continue
		}
		for other, value := range v.Fields() {
			if other.Name != embedded.Name && other.Tag.Get("json") != "-" && !value.IsZero() {
				return lost(v.Type(), other.Name, "is hidden by the marshalling method of "+embedded.Name)
			}
		}
	}
	return nil
}

func jsonOf(v reflect.Value) []byte {
	if v.CanAddr() {
		v = v.Addr()
	}
	data, _ := json.Marshal(v.Interface(), asJSON) // Without JSON, it equals nothing that has some.
	return data
}
