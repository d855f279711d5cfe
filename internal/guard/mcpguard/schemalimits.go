package mcpguard

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// The validator, google/jsonschema-go v0.4.3, has no limits of its own. It follows each $ref by
// recursion (jsonschema/validate.go:84), so a circular one overflows the stack and ends the
// process. It also tries every branch of an anyOf and joins their messages (validate.go:272), so a
// few references that each use the next one twice take exponential time and memory.
//
// One rule covers both: a schema is measured as if each $ref were replaced by its target. A
// circular schema is then too deep, and an exponential one is too large. In a schema without
// references, each subschema meets each part of the value at most once, so the product of the two
// sizes bounds the work.
//
// A size is the number of JSON values, plus one for every textBytesPerValue bytes of a string or
// a member's name.
const (
	maxDepth          = 32 // of the schema, and of the value
	maxSchemaSize     = 1 << 15
	maxSizeProduct    = 1 << 21
	textBytesPerValue = 8
)

// withinLimits reports whether it is safe to validate value against schema. Both are decoded JSON.
func withinLimits(schema, value any) bool {
	s := meter{limit: maxSchemaSize, root: schema}
	return s.add(schema, 1, false) && fits(value, maxSizeProduct/s.size)
}

// fits reports whether value is within maxDepth and has a size of at most limit.
func fits(value any, limit int) bool { return (&meter{limit: limit}).add(value, 1, false) }

// meter adds up the size of decoded JSON.
type meter struct {
	size, limit int
	root        any // If set, the JSON is this schema, and its references are followed.
}

// add counts value. It stops and returns false as soon as it passes a limit or meets a reference
// that it cannot follow. rebased is true below an inner $id, where a reference no longer starts
// at the root.
func (m *meter) add(value any, depth int, rebased bool) bool {
	text, _ := value.(string)
	m.size += 1 + len(text)/textBytesPerValue
	if m.size > m.limit || depth > maxDepth {
		return false
	}
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			if !m.add(element, depth+1, rebased) {
				return false
			}
		}
	case map[string]any:
		id, _ := value["$id"].(string)
		rebased = rebased || id != "" && id[0] != '#' // An $id that starts with # is only an anchor.
		for name, member := range value {
			m.size += len(name) / textBytesPerValue
			if ref, ok := member.(string); ok && m.root != nil && (name == "$ref" || name == "$dynamicRef") {
				m.size += len(ref) / textBytesPerValue
				member = targetOf(ref, m.root)
				if member == nil || rebased {
					return false
				}
			}
			if !m.add(member, depth+1, rebased) {
				return false
			}
		}
	}
	return true
}

// targetOf returns the part of root that a reference such as "#/$defs/item" points to. It returns
// nil if there is no such part, or if the reference has any other form.
func targetOf(ref string, root any) any {
	fragment, local := strings.CutPrefix(ref, "#")
	pointer, err := url.PathUnescape(fragment)
	if !local || err != nil || !jsontext.Pointer(pointer).IsValid() {
		return nil
	}
	node := root
	for token := range jsontext.Pointer(pointer).Tokens() {
		members, _ := node.(map[string]any)
		elements, _ := node.([]any)
		node = members[token]
		if i, err := strconv.Atoi(token); err == nil && i >= 0 && i < len(elements) {
			node = elements[i]
		}
	}
	return node
}
