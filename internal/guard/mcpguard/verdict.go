package mcpguard

import (
	"slices"

	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/guard/verdict"
)

// These verdicts come from the protocol. A tool cannot give them in _meta.
const (
	// turnedAway says that this request did nothing. Unlike NotRun, it says nothing
	// of the earlier rounds of a call that asked for input.
	turnedAway verdict.Verdict = "turned away"

	// waiting says that the tool wants input, and may have acted.
	waiting verdict.Verdict = "waiting"
)

// verdictOn decides what a tool's answer says about its effect. An error alone never proves that
// nothing ran, because "bad arguments" and "charged, then threw" look the same. contextEnded is
// true if the tool's context had ended, so that it may have stopped halfway.
func (x *exchange) verdictOn(r Response, contextEnded bool) verdict.Verdict {
	said := r.Result.Object("_meta")
	switch {
	case asksForInput(r.Result) && (r.Result.Text("requestState") != "" || x.answers != nil):
		return waiting
	case asksForInput(r.Result): // A tool that keeps no state expects to be called from the start.
		return turnedAway
	case TaskID(r.Result) != "":
		return verdict.InDoubt
	case r.Verdict != "":
		return r.Verdict
	case said.Has(metaVerdict):
		var reported verdict.Verdict
		if reported.UnmarshalText([]byte(said.Text(metaVerdict))) != nil {
			return verdict.InDoubt
		}
		return reported
	case !r.Result.True("isError"):
		return verdict.Done
	case contextEnded:
		return verdict.InDoubt
	case slices.Contains(x.CleanErrors, x.tool.Name):
		return verdict.NotRun
	// Only an operator can say whether the step is done.
	case x.Steps[x.tool.Name] != nil:
		return verdict.InDoubt
	case roundsFailed(textOf(r.Result)):
		return verdict.InDoubt
	}
	return verdict.Done
}

// TaskID returns the id of the task if result is the handle of one, and otherwise "".
// A handle says only that the work has started.
func TaskID(result jsonobject.Object) string {
	if result.Text("resultType") == "task" || !result.Has("resultType") && result.Has("status") && !result.Has("content") {
		return result.Text("taskId")
	}
	return result.Object("task").Text("taskId") // This is the form of the revision 2025-11-25.
}

// The errors with which MCP turns a request away before any work is done.
const (
	CodeMissingCapability  = -32021
	codeUnsupportedVersion = -32022
	codeURLRequired        = -32042
)

// TurnsAway reports whether an error of JSON-RPC tells the client to change its
// request and send it again. Clients act on such an error, so it must reach them as
// it is.
func TurnsAway(code int64) bool {
	return code == CodeMissingCapability || code == codeUnsupportedVersion || code == codeURLRequired
}

// ProtocolError returns the response for a call that the server answered with a JSON-RPC error.
// Most codes do not prove that the tool did not run: a handler may return the error of a request
// that it made itself, and "invalid params" is also used for invalid output.
func ProtocolError(code int64, message string) Response {
	// When a question fails, the SDK passes on the code of the client's error, though the tool may
	// have acted.
	if TurnsAway(code) && !roundsFailed(message) {
		return Response{Result: Failure(message), Verdict: turnedAway}
	}
	return Response{Result: Failure(message)}
}
