package mcpguard

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/base/jsonobject"
)

// Tool is a tool as its server lists it.
type Tool struct {
	Name       string
	definition jsonobject.Object // It is nil if the server does not list the tool.

	misconfigured error // If it is set, the tool's calls are refused for this reason.
}

// ToolOf parses one tool of a tools/list result.
func ToolOf(definition jsontext.Value) Tool {
	o, _ := jsonobject.Parse(definition)
	return Tool{Name: o.Text("name"), definition: o}
}

func (t Tool) arguments() []string { return argumentsOf(t.definition.Object("inputSchema")) }

func (t Tool) takes(argument string) bool { return slices.Contains(t.arguments(), argument) }

// harmlessToRepeat reports whether the tool promises that an identical call under a fresh key has
// no second effect. If a tool takes the key itself, its idempotentHint covers only calls with the
// same key.
func (t Tool) harmlessToRepeat() bool {
	return t.definition.Object("annotations").True("idempotentHint") && !t.takes(keyArgument)
}

// NeedsTask reports whether the server runs t only as a task.
func (t Tool) NeedsTask() bool {
	return t.definition.Object("execution").Text("taskSupport") == "required"
}

// Passes reports whether calls of tool bypass the guard. Only a tool that its annotations or the
// settings declare read-only does.
func (g *Guard) Passes(tool Tool) bool {
	readOnly := tool.definition.Object("annotations").True("readOnlyHint") || slices.Contains(g.ReadOnly, tool.Name)
	return readOnly && g.Steps[tool.Name] == nil && tool.Name != StatusTool
}

// These describe the key to the model, in a tool's input schema.
const (
	requiredKeyHelp = "Names this one action, so that it happens only once. For each new action, make up a new, unique value, such as a " +
		"short description and 8 random characters. If a call times out or its result is lost, repeat it with the SAME key and " +
		"the same arguments: you will get the first result, and nothing will happen twice."
	optionalKeyHelp = "Optional. This tool runs only once for each %s, whatever the key. If a call times out or its result is lost, " +
		"repeat it with the same arguments, and the same key if you gave one: you will get the first result."
)

// Describe returns tool's definition as clients should see it. A guarded tool gains the key as an
// argument, and is not offered as a task.
func (g *Guard) Describe(tool Tool) jsonobject.Object {
	if g.Passes(tool) {
		return tool.definition
	}
	described, schema := tool.definition, tool.definition.Object("inputSchema")
	if !tool.takes(keyArgument) {
		schema = admitKey(schema, g.Steps[tool.Name] == nil)
	}
	// The guard must see how a call ends, so the client may not ask for a task.
	if execution := described.Object("execution"); execution.Has("taskSupport") {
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
	// If the tool declares the key itself, keep its constraints.
	key := schema.Object("properties").Object(keyArgument)
	if key == nil {
		key = key.With("type", "string")
	}
	schema = schema.With("properties", schema.Object("properties").With(keyArgument, key.With("description", description)))
	return described.With("inputSchema", schema)
}

// WarnOfSettings logs each setting that names a tool which the server does not list. Only its first
// call does anything. listed is as for [Guard.Find].
func (g *Guard) WarnOfSettings(listed func(name string) Tool) {
	g.checkedSettings.Do(func() {
		for _, name := range slices.Concat(slices.Sorted(maps.Keys(g.Steps)), g.ReadOnly, g.CleanErrors) {
			if listed(name).definition == nil {
				g.Logger.Warn("onceward: a setting names a tool that the server does not list", "tool", name)
			}
		}
	})
}

// Find returns the named tool, checked against the guard's settings. listed must look a name up in
// the server's complete listing, and return the zero Tool if it is not there.
func (g *Guard) Find(name string, listed func(name string) Tool) Tool {
	g.WarnOfSettings(listed)
	tool := listed(name)
	tool.Name = name
	tool.misconfigured = g.checkSteps(tool, listed)
	return tool
}

// checkSteps returns an error if a misspelt setting may have left tool without its step. A step
// that names an unlisted tool could have been meant for any tool that has none.
func (g *Guard) checkSteps(tool Tool, listed func(name string) Tool) error {
	if g.Steps[tool.Name] == nil || tool.definition == nil {
		for _, name := range slices.Sorted(maps.Keys(g.Steps)) {
			if listed(name).definition == nil {
				return fmt.Errorf("a step names the tool %q, which the server does not list", name)
			}
		}
		return nil
	}
	// A schema that lists no arguments accepts any, so the step's names cannot be checked against
	// it. A call that lacks one of them is still refused.
	known := tool.arguments()
	for _, argument := range g.Steps[tool.Name] {
		if len(known) > 0 && !slices.Contains(known, argument) {
			return fmt.Errorf("the step of %q names the argument %q, which that tool does not list", tool.Name, argument)
		}
	}
	return nil
}
