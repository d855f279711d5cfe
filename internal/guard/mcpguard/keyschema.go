package mcpguard

import (
	"bytes"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/base/jsonobject"
)

// Adding the key to a tool's properties is not always enough. Any subschema that applies to the
// arguments as a whole can reject one more member, such as a branch of a oneOf with
// additionalProperties set to false, or maxProperties. This file rewrites each such subschema, so
// that arguments with a key are valid exactly when they were valid without it.

// References can form a cycle, or multiply at each level, so one walk of a schema has these limits
// as well as maxDepth. The parts of a schema beyond the limits are not rewritten.
const (
	maxFollowedRefs = 256
	maxWalkedBytes  = 16 << 20

	// maxEditedNesting is far below the 10,000 levels that the JSON library can write, because
	// edits nest a schema deeper.
	maxEditedNesting = 1000
)

// walk visits the subschemas that apply to the arguments as a whole.
type walk struct {
	root jsonobject.Object
	edit func(jsonobject.Object) jsonobject.Object

	named                  map[string]jsontext.Value // the root's definitions, by their $id and their $anchor
	depth, followed, bytes int
}

// visit returns schema with edit applied to it and to its branches.
func (w *walk) visit(schema jsonobject.Object) jsonobject.Object {
	for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
		branches, anyChanged := schema.List(keyword), false
		for i, branch := range branches {
			if edited, changed := w.branch(branch); changed {
				branches[i], anyChanged = edited.JSON(), true
			}
		}
		if anyChanged {
			schema = schema.With(keyword, branches)
		}
	}
	schema = w.members(schema, "not", "if", "then", "else")
	for _, keyword := range []string{"dependentSchemas", "dependencies"} {
		if named := schema.Object(keyword); named != nil {
			schema = schema.With(keyword, w.members(named, named.Names()...))
		}
	}
	if reference := schema.Text("$ref"); reference != "" && w.followed < maxFollowedRefs && w.bytes < maxWalkedBytes {
		w.followed++
		// The target may also describe a nested value, which has no key. So we edit a copy, and put
		// that in place of the reference.
		if edited, changed := w.branch(w.target(reference)); changed {
			schema = schema.Without("$ref").With("allOf", append(schema.List("allOf"), asCopy(edited).JSON()))
		}
	}
	return w.edit(schema)
}

// members visits the named members of o, each of which is a subschema.
func (w *walk) members(o jsonobject.Object, names ...string) jsonobject.Object {
	for _, name := range names {
		if edited, changed := w.branch(o.Get(name)); changed {
			o = o.With(name, edited)
		}
	}
	return o
}

// branch visits one subschema, unless it is not an object or the walk has reached a limit.
func (w *walk) branch(text jsontext.Value) (edited jsonobject.Object, changed bool) {
	w.bytes += len(text)
	if w.bytes > maxWalkedBytes || w.depth == maxDepth || nestsDeeper(text, maxEditedNesting) {
		return nil, false
	}
	schema, err := jsonobject.Parse(text)
	if err != nil {
		return nil, false
	}
	w.depth++
	edited = w.visit(schema)
	w.depth--
	return edited, !bytes.Equal(edited.JSON(), schema.JSON())
}

// nestsDeeper reports whether text has more than limit levels of objects and arrays.
func nestsDeeper(text jsontext.Value, limit int) bool {
	if len(text) <= limit {
		return false
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(text), jsonobject.Lenient)
	for dec.StackDepth() <= limit {
		if _, err := dec.ReadToken(); err != nil {
			return false
		}
	}
	return true
}

// target returns the subschema that reference points to, or nil. It understands a JSON pointer from
// the root, and the $anchor or $id of one of the root's definitions.
func (w *walk) target(reference string) jsontext.Value {
	if w.named == nil {
		w.named = map[string]jsontext.Value{}
		for _, definition := range slices.Backward(slices.Concat(w.root.Object("$defs"), w.root.Object("definitions"))) {
			d, _ := jsonobject.Parse(definition.Value)
			w.named[d.Text("$id")], w.named["#"+d.Text("$anchor")] = definition.Value, definition.Value
		}
	}
	if definition, ok := w.named[reference]; ok && reference != "#" {
		return definition
	}
	pointer, err := url.PathUnescape(strings.TrimPrefix(reference, w.root.Text("$id")))
	if err != nil || !strings.HasPrefix(pointer, "#/") {
		return nil
	}
	return jsonobject.At(w.root.JSON(), pointer[1:])
}

// asCopy prepares schema to appear a second time in its document, by removing its definitions and
// the identifiers that must be unique.
func asCopy(schema jsonobject.Object) jsonobject.Object {
	for _, keyword := range []string{"$schema", "$id", "$anchor", "$dynamicAnchor", "$defs", "definitions"} {
		schema = schema.Without(keyword)
	}
	// Rename the nested identifiers too, so that references to them still find the original.
	schema, _ = jsonobject.Parse(nestedName.ReplaceAll(schema.JSON(), []byte(`"x-copy-of-$1":"`)))
	return schema
}

var nestedName = regexp.MustCompile(`"\$(id|anchor|dynamicAnchor)"\s*:\s*"`)

// argumentsOf returns the names of the arguments that schema lists in any branch.
func argumentsOf(schema jsonobject.Object) (names []string) {
	w := walk{root: schema, edit: func(branch jsonobject.Object) jsonobject.Object {
		names = append(names, branch.Object("properties").Names()...)
		return branch
	}}
	w.visit(schema)
	return names
}

var rootReference = regexp.MustCompile(`"\$ref"\s*:\s*"#"`)

// admitKey rewrites schema so that the arguments may include a key. required says whether they
// always will.
func admitKey(schema jsonobject.Object, required bool) jsonobject.Object {
	text := schema.JSON()
	if nestsDeeper(text, maxEditedNesting) {
		return schema
	}
	// A nested value that refers to the root must not need a key, so point it at an unedited copy
	// of the root.
	if rootReference.Match(text) {
		const name = "onceward_arguments"
		schema, _ = jsonobject.Parse(rootReference.ReplaceAllLiteral(text, []byte(`"$ref":"#/$defs/`+name+`"`)))
		schema = schema.With("$defs", schema.Object("$defs").With(name, asCopy(schema)))
	}
	w := walk{root: schema, edit: func(branch jsonobject.Object) jsonobject.Object { return exemptKey(branch, required) }}
	return w.visit(schema)
}

// exemptKey rewrites the keywords of one subschema that would count the key or reject it.
func exemptKey(schema jsonobject.Object, required bool) jsonobject.Object {
	either := func(own jsontext.Value, other string) jsonobject.Object {
		return jsonobject.Object{}.With("anyOf", []jsontext.Value{own, jsontext.Value(other)})
	}
	for _, keyword := range []string{"additionalProperties", "unevaluatedProperties"} {
		if schema.Has(keyword) && !schema.True(keyword) {
			schema = schema.With("properties", schema.Object("properties").With(keyArgument, jsontext.Value(`{"type":"string"}`)))
		}
	}
	if schema.Has("propertyNames") {
		schema = schema.With("propertyNames", either(schema.Get("propertyNames"), `{"const":"`+keyArgument+`"}`))
	}
	for _, pattern := range schema.Object("patternProperties").Names() {
		if matches, err := regexp.MatchString(pattern, keyArgument); matches || err != nil {
			patterns := schema.Object("patternProperties")
			schema = schema.With("patternProperties", patterns.With(pattern, either(patterns.Get(pattern), `{"type":"string"}`)))
		}
	}
	for _, keyword := range []string{"maxProperties", "minProperties"} {
		if n, err := strconv.ParseFloat(string(schema.Get(keyword)), 64); err == nil && (required || keyword == "maxProperties") {
			schema = schema.With(keyword, n+1)
		}
	}
	return schema
}
