package mcpguard

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/guard/jsonobject"
)

// Tool is a tool as its server lists it.
type Tool struct {
	Name       string
	definition jsonobject.Object // nil if the server does not list it

	misconfigured error // why its calls must be refused, if they must
}

// ToolOf reads one of the tools of a listing.
func ToolOf(definition jsontext.Value) Tool {
	o, _ := jsonobject.Parse(definition)
	return Tool{Name: o.Text("name"), definition: o}
}

func (t Tool) arguments() []string { return argumentsOf(t.definition.Object("inputSchema")) }

func (t Tool) takes(argument string) bool { return slices.Contains(t.arguments(), argument) }

// harmlessToRepeat reports whether an identical call under a fresh key has no second
// effect. A tool that takes the key itself promises that only for the same key.
func (t Tool) harmlessToRepeat() bool {
	return t.definition.Object("annotations").True("idempotentHint") && !t.takes(keyArgument)
}

// NeedsTask reports whether the server runs t only as a task.
func (t Tool) NeedsTask() bool {
	return t.definition.Object("execution").Text("taskSupport") == "required"
}

// Passes reports whether calls of tool go straight through. One that says nothing
// of itself is guarded.
func (g *Guard) Passes(tool Tool) bool {
	readOnly := tool.definition.Object("annotations").True("readOnlyHint") || slices.Contains(g.ReadOnly, tool.Name)
	return readOnly && g.Steps[tool.Name] == nil && tool.Name != StatusTool
}

const (
	requiredKeyHelp = "Names this one action, so that it happens only once. For each new action, make up a new, unique value, such as a " +
		"short description and 8 random characters. If a call times out or its result is lost, repeat it with the SAME key and " +
		"the same arguments: you will get the first result, and nothing will happen twice."
	optionalKeyHelp = "Optional. This tool runs only once for each %s, whatever the key. If a call times out or its result is lost, " +
		"repeat it with the same arguments, and the same key if you gave one: you will get the first result."
)

// Describe returns tool's definition as clients should see it.
func (g *Guard) Describe(tool Tool) jsonobject.Object {
	if g.Passes(tool) {
		return tool.definition
	}
	described, schema := tool.definition, tool.definition.Object("inputSchema")
	if !tool.takes(keyArgument) {
		schema = admitKey(schema, g.Steps[tool.Name] == nil)
	}
	if execution := described.Object("execution"); execution.Has("taskSupport") { // The client gets the result, and never a handle.
		described = described.With("execution", execution.With("taskSupport", "forbidden"))
	}
	description := requiredKeyHelp
	if step := g.Steps[tool.Name]; step != nil {
		description = fmt.Sprintf(optionalKeyHelp, strings.Join(step, " and "))
	} else {
		required := schema.List("required")
		if !slices.ContainsFunc(required, func(name jsontext.Value) bool { return jsonobject.Text(name) == keyArgument }) {
			schema = schema.With("required", append(required, jsonobject.Value(keyArgument)))
		}
		// The key is one of the arguments now, so the same arguments have no second effect.
		described = described.With("annotations", described.Object("annotations").With("idempotentHint", true))
	}
	key := schema.Object("properties").Object(keyArgument) // the tool's own, with any limits that it has
	if key == nil {
		key = key.With("type", "string")
	}
	schema = schema.With("properties", schema.Object("properties").With(keyArgument, key.With("description", description)))
	return described.With("inputSchema", schema)
}

// WarnOfSettings logs, the first time that it is called, each setting that names a
// tool which the server does not list. listed is as for [Guard.Find].
func (g *Guard) WarnOfSettings(listed func(name string) Tool) {
	g.checkedSettings.Do(func() {
		for _, name := range slices.Concat(slices.Sorted(maps.Keys(g.Steps)), g.ReadOnly, g.CleanErrors) {
			if listed(name).definition == nil {
				g.Logger.Warn("onceward: a setting names a tool that the server does not list", "tool", name)
			}
		}
	})
}

// Find returns the tool of this name, checked against the guard's settings. listed
// returns a tool of the server's complete listing, or the zero Tool.
func (g *Guard) Find(name string, listed func(name string) Tool) Tool {
	g.WarnOfSettings(listed)
	tool := listed(name)
	tool.Name = name
	tool.misconfigured = g.checkSteps(tool, listed)
	return tool
}

// checkSteps returns an error if tool may lack a step that it was meant to have. A
// step that names no listed tool could have been meant for any tool without one.
func (g *Guard) checkSteps(tool Tool, listed func(name string) Tool) error {
	if g.Steps[tool.Name] == nil || tool.definition == nil {
		for _, name := range slices.Sorted(maps.Keys(g.Steps)) {
			if listed(name).definition == nil {
				return fmt.Errorf("a step names the tool %q, which the server does not list", name)
			}
		}
		return nil
	}
	// A schema that lists no arguments takes any, and a call without the step's is refused.
	known := tool.arguments()
	for _, argument := range g.Steps[tool.Name] {
		if len(known) > 0 && !slices.Contains(known, argument) {
			return fmt.Errorf("the step of %q names the argument %q, which that tool does not list", tool.Name, argument)
		}
	}
	return nil
}
