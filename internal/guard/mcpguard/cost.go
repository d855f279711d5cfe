package mcpguard

import (
	"encoding/json"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/jsonschema-go/jsonschema"
)

// The validator has no limits. A circle of references overflows its stack, which ends
// the process, and its errors grow with the square of a value's depth, or exponentially
// under a union. So its walk is rehearsed first, on a budget.
//
// Each subschema that meets a part of the value may make a message that quotes that
// part and its own demands, and each level above it copies the message.
const (
	maxValidationBytes = 64 << 20
	messageBytes       = 64
)

// affordable reports whether validating value is sure to stay within the budget.
func affordable(schema *jsonschema.Schema, value any) bool {
	var root any // as the validator understood it
	if text, err := json.Marshal(schema); err != nil || json.Unmarshal(text, &root) != nil {
		return false
	}
	r := rehearsal{root: root, budget: maxValidationBytes}
	r.visit(root, value, scope{})
	return r.budget >= 0
}

// rehearsal applies every subschema that the validator might.
type rehearsal struct {
	root   any
	budget int // negative once it has given up
}

type scope struct {
	depth   int
	rebased bool // by an inner $id, so that pointers no longer start at the root
}

// visit takes a schema or a list of them, and ignores anything else.
func (r *rehearsal) visit(schema, value any, in scope) {
	if list, ok := schema.([]any); ok {
		for _, schema := range list {
			r.visit(schema, value, in)
		}
		return
	}
	if _, isName := schema.(string); isName || schema == nil || r.budget < 0 {
		return
	}
	keywords, _ := schema.(map[string]any) // true and false have none
	in = scope{in.depth + 1, in.rebased || rebases(keywords)}
	r.budget -= in.depth * (messageBytes + size(value))

	for name, argument := range keywords {
		switch name {
		case "enum", "const", "pattern", "required", "dependentRequired":
			r.budget -= in.depth * size(argument)
		case "$ref", "$dynamicRef":
			r.follow(argument, value, in)
		case "allOf", "anyOf", "oneOf", "not", "if", "then", "else":
			r.visit(argument, value, in)
		case "dependentSchemas", "dependencies":
			r.visitEach(argument, value, in)
		}
	}
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			declared := child(keywords["properties"], name)
			if declared == nil {
				declared = []any{keywords["additionalProperties"], keywords["unevaluatedProperties"]}
			}
			r.visit(declared, member, in)
			r.visitEach(keywords["patternProperties"], member, in)
			r.visit(keywords["propertyNames"], name, in)
		}
	case []any:
		for _, name := range []string{"prefixItems", "items", "additionalItems", "unevaluatedItems", "contains"} {
			tuple, isTuple := keywords[name].([]any)
			for i, element := range value {
				if !isTuple {
					r.visit(keywords[name], element, in)
				} else if i < len(tuple) {
					r.visit(tuple[i], element, in)
				}
			}
		}
	}
}

func (r *rehearsal) visitEach(named, value any, in scope) {
	schemas, _ := named.(map[string]any)
	for _, schema := range schemas {
		r.visit(schema, value, in)
	}
}

// follow visits the target of a reference. It gives up unless that is a pointer from the root.
func (r *rehearsal) follow(reference, value any, in scope) {
	text, _ := reference.(string)
	fragment, local := strings.CutPrefix(text, "#")
	pointer, err := url.PathUnescape(fragment)
	if !local || err != nil || !jsontext.Pointer(pointer).IsValid() || in.rebased {
		r.budget = -1
		return
	}
	target := r.root
	for token := range jsontext.Pointer(pointer).Tokens() {
		in.rebased = in.rebased || rebases(target)
		target = child(target, token)
	}
	if target == nil {
		r.budget = -1
	}
	r.visit(target, value, in)
}

// rebases reports whether a schema has an $id that is more than an anchor.
func rebases(schema any) bool {
	id, ok := child(schema, "$id").(string)
	return ok && !strings.HasPrefix(id, "#")
}

// child returns a member or an element of node, or nil.
func child(node any, token string) any {
	switch node := node.(type) {
	case map[string]any:
		return node[token]
	case []any:
		if i, err := strconv.Atoi(token); err == nil && i >= 0 && i < len(node) {
			return node[i]
		}
	}
	return nil
}

// size is roughly the length of a value as text.
func size(value any) int {
	n := 8
	switch value := value.(type) {
	case string:
		n += len(value)
	case map[string]any:
		for name, member := range value {
			n += len(name) + size(member)
		}
	case []any:
		for _, element := range value {
			n += size(element)
		}
	}
	return n
}
