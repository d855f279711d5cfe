package mcpguard

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/jsonobject"
)

// Tool is a tool as its server lists it.
type Tool struct {
	Name       string
	definition jsonobject.Object // nil if the server does not list it
}

// ToolOf reads one of the tools of a listing.
func ToolOf(definition jsontext.Value) Tool {
	o, _ := jsonobject.Parse(definition)
	return Tool{Name: o.Text("name"), definition: o}
}

func (t Tool) takes(argument string) bool {
	return t.definition.Object("inputSchema").Object("properties").Has(argument)
}

// Passes reports whether calls of tool go straight through. One that says nothing
// of itself is guarded.
func (g *Guard) Passes(tool Tool) bool {
	readOnly := tool.definition.Object("annotations").True("readOnlyHint") || slices.Contains(g.ReadOnly, tool.Name)
	return readOnly && g.Steps[tool.Name] == nil && tool.Name != StatusTool
}

const (
	requiredKey = "Names this one action, so that it happens only once. For each new action, make up a new, unique value, such as a " +
		"short description and 8 random characters. If a call times out or its result is lost, repeat it with the SAME key and " +
		"the same arguments: you will get the first result, and nothing will happen twice."
	optionalKey = "Optional. This tool runs only once for each %s, whatever the key. If a call times out or its result is lost, " +
		"repeat it with the same arguments, and the same key if you gave one: you will get the first result."
)

// Describe returns tool's definition as clients should see it.
func (g *Guard) Describe(tool Tool) jsonobject.Object {
	if g.Passes(tool) {
		return tool.definition
	}
	described, schema := tool.definition, tool.definition.Object("inputSchema")
	description := requiredKey
	if step := g.Steps[tool.Name]; step != nil {
		description = fmt.Sprintf(optionalKey, strings.Join(step, " and "))
	} else {
		required := schema.List("required")
		if !slices.ContainsFunc(required, func(name jsontext.Value) bool { return jsonobject.Text(name) == KeyArgument }) {
			schema = schema.With("required", append(required, jsonobject.Value(KeyArgument)))
		}
		described = described.With("annotations", described.Object("annotations").With("idempotentHint", true))
	}
	key := schema.Object("properties").Object(KeyArgument) // the tool's own, with any limits that it has
	if key == nil {
		key = key.With("type", "string")
	}
	schema = schema.With("properties", schema.Object("properties").With(KeyArgument, key.With("description", description)))
	return described.With("inputSchema", schema)
}

// CheckSettings logs each setting that names a tool or an argument which is not
// among tools, and so does less than its author meant.
func (g *Guard) CheckSettings(tools []Tool) {
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(g.Steps)), g.ReadOnly, g.CleanErrors) {
		i := slices.IndexFunc(tools, func(t Tool) bool { return t.Name == name })
		if i < 0 {
			g.Logger.Warn("onceward: a setting names a tool that the server does not list", "tool", name)
			continue
		}
		for _, argument := range g.Steps[name] {
			if !tools[i].takes(argument) {
				g.Logger.Warn("onceward: a step names an argument that its tool does not list", "tool", name, "argument", argument)
			}
		}
	}
}
