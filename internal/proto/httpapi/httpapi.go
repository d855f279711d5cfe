// Package httpapi holds the headers, statuses and JSON of the HTTP API, which the server, the
// client and the command line share.
//
// Requests are read strictly, and nothing in them is repaired. Replies are read leniently, so that
// servers can add to them.
package httpapi

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/onceward/onceward/api"
)

// Every reply has these headers, which say who answered. A request may have ClusterHeader too, and
// a node of any other cluster then refuses it.
const (
	ClusterHeader = "Onceward-Cluster"
	NodeHeader    = "Onceward-Node"
	RoleHeader    = "Onceward-Role"
)

// A request may have these headers.
const (
	TimeoutHeader = "Onceward-Timeout" // The server gives up after this long, plus a lookup's wait.
	SeenHeader    = "Onceward-Seen"    // It is the time of the latest write that the caller has seen; see [api.Admin.Remembers].
)

// ActorHeader names the caller of a request that a follower forwards. Only a peer port believes it.
const ActorHeader = "Onceward-Actor"

// A protobuf batch whose PreferHeader is Minimal (RFC 7240) is not sent back the results that it stores.
const (
	PreferHeader = "Prefer"
	Minimal      = "return=minimal"
)

// These are the media types of requests and replies.
const (
	JSONType    = "application/json"
	LinesType   = "application/jsonl"
	ProblemType = "application/problem+json"
	BinaryType  = "application/octet-stream"
)

// MaxReplyBytes is more than the largest page of JSON takes, even if all its text is escaped.
const MaxReplyBytes = 48 << 20

// OutcomeStatus returns the HTTP status of an answer.
func OutcomeStatus(outcome api.Outcome) int {
	return cmp.Or(outcomeStatuses[outcome], http.StatusConflict)
}

var outcomeStatuses = map[api.Outcome]int{
	api.Claimed:  http.StatusCreated,
	api.OK:       http.StatusOK,
	api.Replay:   http.StatusOK,
	api.Sealed:   http.StatusGone,
	api.Expired:  http.StatusGone,
	api.Mismatch: http.StatusUnprocessableEntity,
}

// codeStatus returns the HTTP status of an error.
func codeStatus(code api.Code) int { return cmp.Or(codeStatuses[code], http.StatusServiceUnavailable) }

var codeStatuses = map[api.Code]int{
	api.Invalid:      http.StatusBadRequest,
	api.Unauthorized: http.StatusUnauthorized,
	api.Forbidden:    http.StatusForbidden,
	api.TooLarge:     http.StatusRequestEntityTooLarge,
	api.Overloaded:   http.StatusTooManyRequests,
	api.OverLimit:    http.StatusTooManyRequests,
	api.Trimmed:      http.StatusGone,
	api.NoSpace:      http.StatusInsufficientStorage,
}

// IsHeaderName reports whether name is a token of RFC 9110.
func IsHeaderName(name string) bool {
	const token = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~"
	return name != "" && strings.Trim(name, token) == ""
}
