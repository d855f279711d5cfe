package mcpguard

import (
	"context"
	"log/slog"
	"slices"
	"strings"

	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/jsonobject"
)

// Verdict is what a tool's answer says about its effect.
type Verdict string

// The verdicts that a tool can give, as in [MetaVerdict].
const (
	Done    Verdict = "done"
	Final   Verdict = "final"
	NotRun  Verdict = "not_run"
	InDoubt Verdict = "in_doubt"
)

// run runs the tool, and says what its answer means.
func (x *exchange) run(ctx context.Context, run Run) (stored, error) {
	response, err := run(ctx, x.forwarded())
	if err != nil {
		return stored{}, err
	}
	x.response, x.verdict = &response, x.verdictOn(response, ctx.Err() != nil)
	if x.verdict == Done {
		return storedOf(response.Result), nil
	}
	reason := toolError(textOf(response.Result))
	switch x.verdict {
	case Final:
		return storedOf(response.Result), once.Final(reason)
	case NotRun:
		return stored{}, once.DidNotRun(reason)
	}
	return stored{}, reason
}

// toolError is what a tool said of its failure. That is a result, so it goes in the
// record's note and not in a log.
type toolError string

func (e toolError) Error() string { return "the tool answered: " + string(e) }

func (toolError) LogValue() slog.Value { return slog.StringValue("the tool answered with an error") }

// verdictOn never takes an error for proof that nothing ran: "bad arguments" and
// "charged, then threw" look the same.
func (x *exchange) verdictOn(r Response, cutOff bool) Verdict {
	said := r.Result.Object("_meta")
	switch {
	case asksForInput(r.Result): // the client calls again, from the start
		return NotRun
	case r.Verdict != "":
		return r.Verdict
	case said.Has(MetaVerdict):
		if verdict := Verdict(strings.ReplaceAll(strings.ToLower(said.Text(MetaVerdict)), "-", "_")); slices.Contains([]Verdict{Done, Final, NotRun}, verdict) {
			return verdict
		}
		return InDoubt
	case !r.Result.True("isError"):
		return Done
	case cutOff:
		return InDoubt
	case slices.Contains(x.CleanErrors, x.tool.Name):
		return NotRun
	case x.Steps[x.tool.Name] != nil: // somebody must say whether the step is done
		return InDoubt
	}
	return Done
}

func asksForInput(result jsonobject.Object) bool {
	if result.Has("resultType") {
		return result.Text("resultType") == "input_required"
	}
	return result.Has("inputRequests") || result.Text("requestState") != ""
}

// ProtocolError returns the response of a tool whose server answered with an error
// of JSON-RPC. No code proves that the call was not dispatched: a handler lets out
// the errors of its own requests, and "invalid params" is also said of its output.
func ProtocolError(code int64, message string) Response {
	const urlElicitationRequired = -32042 // a way to ask for input
	if code == urlElicitationRequired {
		return Response{Result: Failure(message), Verdict: NotRun}
	}
	return Response{Result: Failure(message)}
}
