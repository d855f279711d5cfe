package mcpguard

import (
	"slices"
	"strings"
)

// A client before the revision 2026-07-28 cannot be sent a request for input. For such
// a client the Go SDK asks a tool's questions itself, out of the sight of a guard that
// is outside it. If that fails, the SDK answers with one error for a tool that only
// asked and for one that acted first. The tool has not ended, and a new key would start
// it again, so the call is in doubt.
//
// The wrapper cannot make the rounds visible by sending a call in the newer form,
// because the SDK goes by the revision of the session. A server/discover does change
// that, but for good, and the SDK then fails every tool that asks its client directly.

// failedRoundsTexts are parts of the errors with which the Go SDK gives up on the rounds.
var failedRoundsTexts = []string{
	"multi-round-trip: ",
	"the server is busy, retry later",
	`method not found: "tools/call"`, // This replaces the text if the client did not know the question's method.
}

// roundsFailed reports whether an error's text says that the server's SDK did not get
// the input that a tool asked for.
func roundsFailed(text string) bool {
	return slices.ContainsFunc(failedRoundsTexts, func(part string) bool { return strings.Contains(text, part) })
}
