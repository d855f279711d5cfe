package mcpguard

import (
	"slices"
	"strings"
)

// A client older than [SessionlessRevision] cannot be sent a result that asks for input. For such a
// client, the Go SDK asks the tool's questions itself and calls the tool again (go-sdk v1.9.1,
// mcp/mrtr.go:138). A guard outside that loop does not see the rounds. If a question fails, the SDK
// returns the same error whether the tool only asked or acted first. The tool has not finished, and
// a new key would start it again, so the call is in doubt. The error has no code of its own, so we
// recognise it by its text.
//
// The wrapper cannot expose the rounds by sending the call in the newer form, because the SDK goes
// by the session's revision. A server/discover request does change that revision, but permanently,
// and the SDK then fails every tool that asks its client directly.

// failedRoundsTexts are parts of the errors with which the Go SDK gives up on the rounds
// (mcp/mrtr.go:167, 170 and 202).
var failedRoundsTexts = []string{
	"multi-round-trip: ",
	"the server is busy, retry later",
	// The SDK substitutes this text if the client does not know the question's method
	// (internal/jsonrpc2/conn.go:724).
	`method not found: "tools/call"`,
}

// roundsFailed reports whether an error's text says that the server's SDK did not get
// the input that a tool asked for.
func roundsFailed(text string) bool {
	return slices.ContainsFunc(failedRoundsTexts, func(part string) bool { return strings.Contains(text, part) })
}
