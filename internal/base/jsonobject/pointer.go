package jsonobject

import (
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// CheckPointer returns an error unless pointer is a JSON pointer to something inside a value.
func CheckPointer(pointer string) error {
	if pointer == "" || !jsontext.Pointer(pointer).IsValid() {
		return fmt.Errorf("%.40q is not a JSON pointer, such as /id or /data/0/id", pointer)
	}
	return nil
}

// At returns the part of value that a JSON pointer selects, or nil.
func At(value jsontext.Value, pointer string) jsontext.Value {
	for token := range jsontext.Pointer(pointer).Tokens() {
		members, _ := Parse(value)
		elements := Elements(value)
		value = members.Get(token)
		if i, err := strconv.Atoi(token); err == nil && i >= 0 && i < len(elements) {
			value = elements[i]
		}
	}
	return value
}
