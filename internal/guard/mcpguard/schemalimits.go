package mcpguard

import (
	"maps"
	"net/url"
	"regexp/syntax"
	"slices"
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
// a member's name. A pattern also counts by the length of its compiled program, since a counted
// repeat such as a{1000} is written out in full.
//
// The library gives each subschema a copy of its path (jsonschema/resolve.go:274) and of the $id
// above it (resolve.go:451). So a long name or $id counts as extra depth.
const (
	maxDepth          = 32 // This applies to both the schema and the value.
	maxSchemaSize     = 1 << 15
	maxSizeProduct    = 1 << 21
	textBytesPerValue = 8
	nameBytesPerLevel = 128
)

// withinLimits reports whether it is safe to validate value against schema. Both are decoded JSON.
func withinLimits(schema, value any) bool {
	budget := maxSizeProduct
	spend := func(subschema, part any) bool {
		s := meter{limit: maxSchemaSize, isSchema: true, root: schema}
		if !s.add(subschema, place{}) {
			return false
		}
		v := meter{limit: budget / s.size}
		fits := v.add(part, place{})
		budget -= s.size * v.size
		return fits
	}
	// An argument meets only its own property. So a long text is not charged for the other
	// properties, and a recursive property matters only to a call that uses it.
	root, _ := schema.(map[string]any)
	properties, _ := root["properties"].(map[string]any)
	arguments, _ := value.(map[string]any)
	for name, argument := range arguments {
		if !spend(properties[name], argument) {
			return false
		}
	}
	// The root's other keywords apply to all of the arguments. Those left out here hold no
	// subschema that is applied directly.
	rest := maps.Clone(root)
	for _, keyword := range []string{"properties", "required", "$defs", "definitions", "$schema"} {
		delete(rest, keyword)
	}
	return safeToParse(schema) && spend(rest, value)
}

// safeToParse reports whether schema is within the limits as it is written, with no reference
// followed.
func safeToParse(schema any) bool {
	return (&meter{limit: maxSchemaSize, isSchema: true}).add(schema, place{})
}

// meter adds up the size of decoded JSON.
type meter struct {
	size, limit int
	isSchema    bool
	root        any // If it is set, references are followed, and start here.
}

// place says where in the JSON a value is.
type place struct {
	depth   int
	rebased bool // It is below an inner $id, where a reference no longer starts at the root.
	literal bool // It is part of a const or an enum, and so is compared with the value.
}

// add counts value. It stops and returns false as soon as it passes a limit or meets a reference
// that it cannot follow.
func (m *meter) add(value any, at place) bool {
	text, _ := value.(string)
	m.size += 1 + len(text)/textBytesPerValue
	at.depth++
	if m.size > m.limit || at.depth > maxDepth {
		return false
	}
	switch value := value.(type) {
	case []any:
		return !slices.ContainsFunc(value, func(element any) bool { return !m.add(element, at) })
	case map[string]any:
		id, _ := value["$id"].(string)
		// The outermost $id names the root itself, and an $id that starts with # is only an anchor.
		at.rebased = at.rebased || at.depth > 1 && id != "" && id[0] != '#'
		if m.isSchema && !m.addPatterns(value) {
			return false
		}
		for name, member := range value {
			inner := place{at.depth + (len(name)+len(id))/nameBytesPerLevel, at.rebased, at.literal || name == "const" || name == "enum"}
			if !m.addMember(name, member, inner) {
				return false
			}
		}
	}
	return true
}

// addMember counts one member of an object. A reference counts as its target if the meter has a
// root, and as text otherwise.
func (m *meter) addMember(name string, member any, at place) bool {
	text, isText := member.(string)
	if m.root != nil && isText && !at.literal && (name == "description" || name == "title") {
		return true // The validator never reads these.
	}
	m.size += len(name) / textBytesPerValue
	isRef := m.isSchema && isText && (name == "$ref" || name == "$dynamicRef")
	if isRef && m.root != nil {
		m.size += len(text) / textBytesPerValue
		member = targetOf(text, m.root)
	}
	unfollowable := isRef && (member == nil || at.rebased)
	return !unfollowable && m.add(member, at)
}

// addPatterns counts the regular expressions of one subschema, and returns false if they pass the
// limit.
func (m *meter) addPatterns(schema map[string]any) bool {
	own, _ := schema["pattern"].(string)
	forNames, _ := schema["patternProperties"].(map[string]any)
	for _, pattern := range append(slices.Collect(maps.Keys(forNames)), own) {
		if parsed, err := syntax.Parse(pattern, syntax.Perl); err == nil {
			m.size += programLength(parsed) / textBytesPerValue
		}
		if m.size > m.limit {
			return false
		}
	}
	return true
}

// programLength estimates the number of instructions that re compiles to.
func programLength(re *syntax.Regexp) int {
	length := 1
	if re.Op == syntax.OpLiteral {
		length = len(re.Rune)
	}
	for _, part := range re.Sub {
		length += programLength(part)
	}
	return length * max(1, re.Min, re.Max)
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
