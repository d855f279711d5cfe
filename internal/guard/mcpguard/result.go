package mcpguard

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/guard/envelope"
	"github.com/onceward/onceward/internal/guard/verdict"
)

// firstReply returns the answer that the tool has just given. After an error, it adds advice on
// what the model may do next.
func (x *exchange) firstReply(key string, warning once.Code) Reply {
	reply := Reply{Result: x.response.Result, Ran: true}
	// The client acts on these answers and the model never sees them, so they pass unchanged.
	if x.verdict == waiting || x.verdict == turnedAway {
		return reply
	}
	reply.Result = withMeta(reply.Result, metaKey, key)
	switch {
	case warning != "":
		reply.Result = withMeta(reply.Result, metaWarning, warning)
		reply.Advice = "The tool answered as above, but that could not be recorded. Do not call it again for this action."
	case x.verdict == verdict.InDoubt:
		reply.Advice = x.inDoubtAdvice(key)
	case x.verdict == verdict.NotRun:
		reply.Advice = "Nothing happened. You may call again, with corrected arguments or the same ones."
	case x.verdict == verdict.Final || reply.Result.True("isError"):
		reply.Advice = errorAdvice(x.verdict == verdict.Final)
	default:
		return reply
	}
	reply.Advice = "[onceward] " + reply.Advice
	reply.Result = withText(reply.Result, reply.Advice)
	return reply
}

func errorAdvice(final bool) string {
	const next = "This key will only repeat this error; to try again, or with corrected arguments, use a new " + keyArgument + "."
	if final {
		return "The action failed. " + next
	}
	return "The tool may have acted before it failed, so check that first if the error leaves any doubt. " + next
}

// replay returns the stored result of the call under key, with text that says that it is a replay.
// final is true if that call failed for good.
func (x *exchange) replay(s stored, key string, final bool) jsonobject.Object {
	said := fmt.Sprintf("[onceward] This is a replay: the call had already run, under the %s %q, and was not run again.", keyArgument, key)
	result := s.result
	switch {
	case TaskID(result) != "":
		result = Failure(taskStartedAdvice(result))
	case final && result == nil:
		result = Failure(cmp.Or(envelope.Text(s.operatorValue), "The tool's answer was not kept."))
		fallthrough
	case final || result.True("isError"):
		result = result.With("isError", true) // An operator may have left that out.
		said += " " + errorAdvice(final)
	case result.Has("content") && !result.Has("structuredContent") && x.tool.definition.Has("outputSchema"):
		// Clients would reject this as a success; see textResult.
		result = result.With("isError", true)
		said += " The action is done, and this is no error. Do not repeat it."
	case result != nil && x.Steps[x.tool.Name] == nil && key != x.key: // The model has just tried a new key.
		said += " The result above is from then. Only if you had seen it, and mean to do the same thing again, repeat this call with yet another new key."
	case result != nil && x.Steps[x.tool.Name] == nil:
		said += " Only if you mean to do the same thing a second time, use a new key."
	case result != nil:
	case s.operatorValue != nil:
		result = x.operatorResult(s.operatorValue)
		said += " The action is done. An operator has recorded its result, which is above. Do not repeat it."
	default:
		result = x.textResult()
		said += " Done, result not kept. Do not repeat it; if you need the details, look them up with another tool."
	}
	return withText(withMeta(withMeta(result, metaKey, key), MetaReplayed, true), said)
}

// taskStartedAdvice describes a record that holds the handle of a task in place of a result.
func taskStartedAdvice(handle jsonobject.Object) string {
	return fmt.Sprintf("It was started as the task %.200q, and how that ended is not recorded. Do not repeat it; check the outcome with a read-only tool.", TaskID(handle))
}

// textResult returns an empty result, to which the caller adds the text of a success. If the tool
// has an output schema, the result has isError set: clients throw on a success that lacks
// structuredContent, and the model would then see nothing.
func (x *exchange) textResult() jsonobject.Object {
	result := jsonobject.Object{}.With("content", []string{})
	if x.tool.definition.Has("outputSchema") {
		return result.With("isError", true)
	}
	return result
}

// operatorResult turns a value that an operator recorded into a result. The value also becomes the
// structuredContent if it is known to match the tool's output schema.
func (x *exchange) operatorResult(value jsontext.Value) jsonobject.Object {
	result := withText(x.textResult(), envelope.Text(value))
	if schema := x.tool.definition.Get("outputSchema"); schema != nil {
		if checked, err := validate(schema, value); checked && err == nil {
			return result.Without("isError").With("structuredContent", value)
		}
	}
	return result
}

// Failure returns a result with isError and this message. A JSON-RPC error is stored and replayed
// in this form.
func Failure(message string) jsonobject.Object {
	return withText(jsonobject.Object{}, message).With("isError", true)
}

func withText(result jsonobject.Object, text string) jsonobject.Object {
	block := jsonobject.Object{}.With("type", "text").With("text", text)
	return result.With("content", append(result.List("content"), block.JSON()))
}

func withMeta(result jsonobject.Object, name string, value any) jsonobject.Object {
	return result.With("_meta", result.Object("_meta").With(name, value))
}

// textOf joins the text blocks of result.
func textOf(result jsonobject.Object) string {
	var lines []string
	for _, raw := range result.List("content") {
		if block, _ := jsonobject.Parse(raw); block.Text("text") != "" {
			lines = append(lines, block.Text("text"))
		}
	}
	return strings.Join(lines, "\n")
}
