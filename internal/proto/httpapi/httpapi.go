// Package httpapi is the vocabulary of the HTTP API that server, client and
// command line share: its headers, its statuses and its JSON.
//
// Requests are read strictly, and nothing in them is repaired. Replies are read
// leniently, so that servers can add to them.
package httpapi

import (
	"net/http"
	"strings"

	"github.com/onceward/onceward/api"
)

// Headers. Every reply has the first three.
const (
	ClusterHeader = "Onceward-Cluster" // in a request: refuse it unless this is your cluster
	NodeHeader    = "Onceward-Node"
	RoleHeader    = "Onceward-Role"
	TimeoutHeader = "Onceward-Timeout" // in a request: give up after this long, plus any wait
	SeenHeader    = "Onceward-Seen"    // in a request: refuse it unless you can have given an answer with this now
)

// Media types.
const (
	JSONType    = "application/json"
	ProblemType = "application/problem+json"
	BackupType  = "application/octet-stream"
)

// OutcomeStatus returns the HTTP status of an answer.
func OutcomeStatus(outcome api.Outcome) int {
	switch outcome {
	case api.Claimed:
		return http.StatusCreated
	case api.OK, api.Replay:
		return http.StatusOK
	case api.Sealed, api.Expired:
		return http.StatusGone
	case api.Mismatch:
		return http.StatusUnprocessableEntity
	default:
		return http.StatusConflict
	}
}

// CodeStatus returns the HTTP status of an error.
func CodeStatus(code api.Code) int {
	switch code {
	case api.Invalid:
		return http.StatusBadRequest
	case api.Unauthorized:
		return http.StatusUnauthorized
	case api.Forbidden:
		return http.StatusForbidden
	case api.TooLarge:
		return http.StatusRequestEntityTooLarge
	case api.Overloaded:
		return http.StatusTooManyRequests
	case api.NoSpace:
		return http.StatusInsufficientStorage
	default:
		return http.StatusServiceUnavailable
	}
}

// IsHeaderName reports whether name is a token of RFC 9110.
func IsHeaderName(name string) bool {
	const token = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~"
	return name != "" && strings.Trim(name, token) == ""
}
