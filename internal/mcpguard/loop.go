package mcpguard

import (
	"encoding/json"
	"net/url"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// mayLoop reports whether validation could come back to a subschema without having gone
// deeper into the value, or follow a reference that is not a pointer into the schema.
// The library would recurse until the stack overflowed, which ends the process.
func mayLoop(schema *jsonschema.Schema) bool {
	var root any // as the library understood it
	if text, err := json.Marshal(schema); err != nil || json.Unmarshal(text, &root) != nil {
		return true
	}
	g := schemaGraph{next: map[string][]string{}, finished: map[string]bool{}}
	g.add("#", root)
	if g.refers && g.rebased {
		return true
	}
	for pointer := range g.next {
		if !g.ends(pointer) {
			return true
		}
	}
	return false
}

// schemaGraph has the subschemas by their JSON pointers.
type schemaGraph struct {
	next     map[string][]string // those that each applies to the same value
	finished map[string]bool     // false while it is being visited

	refers  bool
	rebased bool // an inner $id changes what pointers mean
}

var escapePointer = strings.NewReplacer("~", "~0", "/", "~1").Replace

// add adds all that could be a schema in node, and returns the pointers of its children.
func (g *schemaGraph) add(pointer string, node any) (children []string) {
	switch node := node.(type) {
	case bool:
		g.next[pointer] = nil
	case []any:
		for i, element := range node {
			child := pointer + "/" + strconv.Itoa(i)
			g.add(child, element)
			children = append(children, child)
		}
	case map[string]any:
		var next []string
		for name, member := range node {
			child := pointer + "/" + escapePointer(name)
			grandchildren := g.add(child, member)
			children = append(children, child)
			switch text, isText := member.(string); name {
			case "not", "if", "then", "else":
				next = append(next, g.known(child)...)
			case "allOf", "anyOf", "oneOf", "dependentSchemas", "dependencies":
				next = append(next, g.known(grandchildren...)...)
			case "$ref", "$dynamicRef":
				if isText {
					target, _ := url.PathUnescape(text)
					g.refers, next = true, append(next, target)
				}
			case "$id":
				g.rebased = g.rebased || isText && pointer != "#"
			}
		}
		g.next[pointer] = next
	}
	return children
}

// known leaves out what is no schema, such as a list of names under dependencies.
func (g *schemaGraph) known(pointers ...string) (known []string) {
	for _, pointer := range pointers {
		if _, ok := g.next[pointer]; ok {
			known = append(known, pointer)
		}
	}
	return known
}

// ends reports whether every path from pointer ends, at a subschema that is there.
func (g *schemaGraph) ends(pointer string) bool {
	if finished, visited := g.finished[pointer]; visited {
		return finished
	}
	next, ok := g.next[pointer]
	g.finished[pointer] = false
	for _, target := range next {
		ok = ok && g.ends(target)
	}
	g.finished[pointer] = ok
	return ok
}
