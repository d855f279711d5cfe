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

// lossChecker searches a value for data that its JSON would silently leave out. It ignores a field
// that is zero, which has nothing to lose, and a field tagged `json:"-"`, which is left out on
// purpose.
type lossChecker struct {
	// custom is set if some part of the value has its own method to write or read JSON. Only a
	// round trip can then show whether the value reads back what it writes.
	custom bool

	// seen holds the pointers and maps already visited. A value can have a cycle and still marshal,
	// if a marshalling method skips the field that forms the cycle.
	seen map[reference]bool
}

// reference identifies a pointer or a map. It includes the type, because a struct and its first
// field have the same address.
type reference struct {
	to reflect.Type
	at uintptr
}

// check returns an error that names the first field of v that JSON loses.
func (c *lossChecker) check(v reflect.Value) error {
	if !v.IsValid() || isLosslessType(v.Type()) || c.visited(v) {
		return nil
	}
	if kind := v.Kind(); kind == reflect.Pointer || kind == reflect.Interface {
		return c.check(v.Elem())
	}
	c.custom = c.custom || unmarshalsItself(v.Type())
	if marshalsItself(v.Type(), v.CanAddr()) {
		c.custom = true
		return c.checkMarshaler(v)
	}
	switch v.Kind() {
	case reflect.Struct:
		return c.checkStruct(v)
	case reflect.Slice, reflect.Array, reflect.Map:
		for _, element := range v.Seq2() {
			if err := c.check(element); err != nil {
				return err
			}
		}
	}
	return nil
}

// visited reports whether v is a pointer or a map that was seen before, and remembers it.
func (c *lossChecker) visited(v reflect.Value) bool {
	if kind := v.Kind(); kind != reflect.Pointer && kind != reflect.Map {
		return false
	}
	if c.seen == nil {
		c.seen = map[reference]bool{}
	}
	ref := reference{v.Type(), v.Pointer()}
	before := c.seen[ref]
	c.seen[ref] = true
	return before
}

var losslessTypes sync.Map // caches the answer of isLosslessType for each reflect.Type

// isLosslessType reports whether JSON keeps all the data of every value of t. That holds for most
// types, whose values then need not be searched.
func isLosslessType(t reflect.Type) bool {
	if t == reflect.TypeFor[time.Time]() || t == reflect.TypeFor[*time.Time]() {
		return true
	}
	// Store false until the answer is known. That also stops the recursion in a recursive type.
	if known, ok := losslessTypes.LoadOrStore(t, false); ok {
		return known.(bool)
	}
	lossless := t.Kind() != reflect.Interface && !marshalsItself(t, true) && !unmarshalsItself(t)
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		lossless = lossless && isLosslessType(t.Elem())
	case reflect.Struct:
		for f := range t.Fields() {
			lossless = lossless && f.IsExported() && !f.Anonymous && isLosslessType(f.Type)
		}
	}
	losslessTypes.Store(t, lossless)
	return lossless
}

// checkStruct checks a struct that has no marshalling method.
func (c *lossChecker) checkStruct(v reflect.Value) error {
	fields := fieldsOf(v, 0)
	for i, f := range fields {
		if f.value.IsZero() {
			continue
		}
		if f.name == "" {
			return lossError(f.owner, f.goName, "is not exported")
		}
		for j, rival := range fields {
			if i != j && rival.name == f.name && rival.depth <= f.depth {
				return lossError(f.owner, f.goName, "has the same name in JSON as another field")
			}
		}
		if err := c.check(f.value); err != nil {
			return err
		}
	}
	return nil
}

func lossError(owner reflect.Type, field, why string) error {
	return fmt.Errorf("JSON would lose the field %s of %s, which %s; give it a place in JSON, or tag it `json:\"-\"` if it does not matter", field, owner, why)
}

// field is a field of a struct, or of a struct that is embedded in it.
type field struct {
	owner  reflect.Type
	goName string
	name   string // in JSON; empty if the field is not exported
	depth  int    // of embedding; JSON keeps a field only if no other of its name is as shallow
	value  reflect.Value
}

// fieldsOf returns the fields of the struct v, with embedded structs flattened as in JSON.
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
		case !isProtobufInternal(v.Type(), f.Name):
			fields = append(fields, field{v.Type(), f.Name, "", depth, value})
		}
	}
	return fields
}

// isProtobufInternal reports whether the struct t is a generated protobuf message,
// and the field with this name is not part of its content.
func isProtobufInternal(t reflect.Type, name string) bool {
	return slices.Contains([]string{"state", "sizeCache", "unknownFields"}, name) && isProtobuf(t)
}

// isProtobuf reports whether the struct t is a generated protobuf message.
func isProtobuf(t reflect.Type) bool {
	return t.NumField() > 0 && t.Field(0).Type.String() == "impl.MessageState"
}

// marshalsItself reports whether JSON calls a method of t. As in encoding/json, a
// method on *t counts only for a value that has an address.
func marshalsItself(t reflect.Type, addressable bool) bool {
	if addressable && t.Kind() != reflect.Pointer {
		t = reflect.PointerTo(t)
	}
	return t.Implements(reflect.TypeFor[json.Marshaler]()) || t.Implements(reflect.TypeFor[json.MarshalerTo]()) ||
		t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

// unmarshalsItself reports whether JSON calls a method of *t to read a value.
func unmarshalsItself(t reflect.Type) bool {
	t = reflect.PointerTo(t)
	return t.Implements(reflect.TypeFor[json.Unmarshaler]()) || t.Implements(reflect.TypeFor[json.UnmarshalerFrom]()) ||
		t.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// checkMarshaler looks for data that the marshalling method of v leaves out. Reflection cannot see
// what a method does, so this judges the method by its output. A field is lost in three cases:
//
//   - The struct has the same JSON as a type that it embeds, such as time.Time. The method is then
//     promoted from that type, and knows none of the other fields.
//   - The struct has only numbers, strings and booleans, and the field is zero after a round trip.
//   - The struct has the same JSON without its unexported fields, so the method ignores them.
//
// The last test would wrongly fail the zero of a big.Int or a decimal, whose unexported fields hold
// a precision or an empty buffer. It is therefore skipped for an opaque type: one that exports no
// field and reads its own JSON.
func (c *lossChecker) checkMarshaler(v reflect.Value) error {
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
			return lossError(v.Type(), f.Name, "is hidden by the marshalling method of "+promoted)
		case readBack.IsValid() && readBack.Field(f.Index[0]).IsZero():
			return lossError(v.Type(), f.Name, "its marshalling methods do not bring back")
		case f.IsExported() && !isProtobuf(v.Type()):
			if err := c.check(value); err != nil {
				return err
			}
		case !f.IsExported() && !opaque && bytes.Equal(jsonOf(exportedOnly), written):
			return lossError(v.Type(), f.Name, "its marshalling method ignores")
		}
	}
	return nil
}

// readFlat reads data into a new struct of type t, provided that t has only numbers, strings and
// booleans, and reads its own JSON. Otherwise it returns the zero Value.
func readFlat(t reflect.Type, data []byte) reflect.Value {
	for f := range t.Fields() {
		if f.Type.Kind() > reflect.Float64 && f.Type.Kind() != reflect.String {
			return reflect.Value{}
		}
	}
	read := reflect.New(t)
	if !unmarshalsItself(t) || json.Unmarshal(data, read.Interface(), jsonOptions) != nil {
		return reflect.Value{}
	}
	return read.Elem()
}

// jsonOf returns the JSON of v, or nil if marshalling fails or panics. A user's method may well
// panic when it is given a copy that lacks the unexported fields.
func jsonOf(v reflect.Value) (data []byte) {
	defer func() { _ = recover() }()
	if v.CanAddr() {
		v = v.Addr()
	}
	data, _ = json.Marshal(v.Interface(), jsonOptions)
	return data
}
