package mcpguard

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/envelope"
	"github.com/onceward/onceward/internal/jsonobject"
)

// stored is the value that a guard stores: {"mcp_result": a CallToolResult}. Later
// releases must read it. Any other value is an operator's.
type stored struct {
	result    jsonobject.Object
	operators jsontext.Value
}

const resultMember = "mcp_result"

func (s stored) MarshalJSON() ([]byte, error) {
	return jsonobject.Object{}.With(resultMember, s.result).JSON(), nil
}

func (s *stored) UnmarshalJSON(data []byte) error {
	data = bytes.Clone(data)
	value, _ := jsonobject.Parse(data)
	if s.result = value.Object(resultMember); s.result == nil {
		s.operators = data
	}
	return nil
}

// firstResult returns the tool's own answer, and says what an error means.
func (x *exchange) firstResult(key string, warning once.Code) jsonobject.Object {
	result := x.response.Result
	if asksForInput(result) {
		return result
	}
	result = withMeta(result, MetaKey, key)
	if warning != "" {
		return withText(withMeta(result, MetaWarning, warning),
			"[onceward] The tool ran and answered as above, but that could not be recorded. Do not call it again for this action.")
	}
	switch {
	case x.verdict == InDoubt:
		return withText(result, "[onceward] "+inDoubt(key))
	case x.verdict == NotRun:
		return withText(result, "[onceward] Nothing happened. You may call again, with corrected arguments or the same ones.")
	case x.verdict == Final || result.True("isError"):
		return withText(result, "[onceward] "+afterError(x.verdict == Final))
	}
	return result
}

func afterError(final bool) string {
	const next = "This key will only repeat this error; to try again, or with corrected arguments, use a new " + KeyArgument + "."
	if final {
		return "The action failed. " + next
	}
	return "The tool may have acted before it failed, so check that first if the error leaves any doubt. " + next
}

// replay returns the result of an earlier call under key.
func (x *exchange) replay(s stored, key string, final bool) jsonobject.Object {
	said := fmt.Sprintf("[onceward] This is a replay: the call had already run, under the %s %q, and was not run again.", KeyArgument, key)
	result := s.result
	switch {
	case result.True("isError") || final && result != nil:
		said += " " + afterError(final)
	case result != nil && x.Steps[x.tool.Name] == nil:
		said += " Only if you mean to do the same thing a second time, use a new key."
	case result != nil:
	case s.operators != nil:
		result = x.operatorsResult(s.operators)
		said += " The action is done. An operator has recorded its result, which is above. Do not repeat it."
	default:
		result = x.textResult()
		said += " Done, result not kept. Do not repeat it; if you need the details, look them up with another tool."
	}
	return withText(withMeta(withMeta(result, MetaKey, key), MetaReplayed, true), said)
}

// textResult starts a success that has only text. If the tool has an output schema
// it must be an error, or clients would throw and the model see none of it.
func (x *exchange) textResult() jsonobject.Object {
	result := jsonobject.Object{}.With("content", []string{})
	if x.tool.definition.Has("outputSchema") {
		return result.With("isError", true)
	}
	return result
}

func (x *exchange) operatorsResult(value jsontext.Value) jsonobject.Object {
	result := withText(x.textResult(), envelope.Text(value))
	if schema := x.tool.definition.Get("outputSchema"); schema != nil {
		if checked, err := validate(schema, value); checked && err == nil {
			return result.Without("isError").With("structuredContent", value)
		}
	}
	return result
}

// Failure returns an error of the protocol as a result, which can be replayed.
func Failure(message string) jsonobject.Object {
	return withText(jsonobject.Object{}, message).With("isError", true)
}

// withText adds a block of text, unless result is not one with content but the
// handle of a task.
func withText(result jsonobject.Object, text string) jsonobject.Object {
	if result.Has("task") || result.Has("taskId") {
		return result
	}
	block := jsonobject.Object{}.With("type", "text").With("text", text)
	return result.With("content", append(result.List("content"), block.JSON()))
}

func withMeta(result jsonobject.Object, name string, value any) jsonobject.Object {
	return result.With("_meta", result.Object("_meta").With(name, value))
}

// textOf returns the text in result.
func textOf(result jsonobject.Object) string {
	var lines []string
	for _, raw := range result.List("content") {
		if block, _ := jsonobject.Parse(raw); block.Text("text") != "" {
			lines = append(lines, block.Text("text"))
		}
	}
	return strings.Join(lines, "\n")
}
