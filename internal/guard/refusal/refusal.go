// Package refusal writes the error responses of the HTTP middleware and the proxy.
//
// A refusal is never a 2xx. Its body is both an RFC 9457 problem and an error in Stripe's format,
// because stripe-node takes a response without an "error" member for a successful charge.
package refusal

import (
	"iter"
	"maps"
	"net/http"
	"strconv"

	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/onceward/onceward/internal/proto/httpapi"
)

// Code says why a request was refused.
type Code string

// The codes of a refusal.
const (
	KeyMissing   Code = "key_missing"
	KeyInvalid   Code = "key_invalid"
	ScopeMissing Code = "scope_missing"
	Invalid      Code = "invalid"
	TooLarge     Code = "too_large"
	InProgress   Code = "in_progress"
	InDoubt      Code = "in_doubt"
	StepHeld     Code = "step_held"
	Mismatch     Code = "mismatch"
	Sealed       Code = "sealed"
	NotKept      Code = "not_kept"
	Failed       Code = "failed"
	Unavailable  Code = "unavailable"
	Paused       Code = "paused"
	OverLimit    Code = "over_limit"
	Overloaded   Code = "overloaded"
	Misused      Code = "misused"

	OtherCredential     Code = "other_credential"
	UpstreamUnreachable Code = "upstream_unreachable"
	UpstreamFailed      Code = "upstream_failed"
)

// The types of an error, in Stripe's terms. Stripe's SDKs choose the class of an exception by them.
const (
	requestError     = "invalid_request_error"
	idempotencyError = "idempotency_error"
	apiError         = "api_error"
)

// kind is how the refusals with one code are sent.
type kind struct {
	status    int
	errorType string
	retryable bool // the same request may succeed later
}

var kinds = map[Code]kind{
	KeyMissing:   {http.StatusBadRequest, requestError, false},
	KeyInvalid:   {http.StatusBadRequest, requestError, false},
	ScopeMissing: {http.StatusBadRequest, requestError, false},
	Invalid:      {http.StatusBadRequest, requestError, false},
	TooLarge:     {http.StatusRequestEntityTooLarge, requestError, false},
	InProgress:   {http.StatusConflict, idempotencyError, true},
	InDoubt:      {http.StatusConflict, idempotencyError, false},
	StepHeld:     {http.StatusConflict, idempotencyError, false},
	Mismatch:     {http.StatusUnprocessableEntity, idempotencyError, false},
	Sealed:       {http.StatusGone, idempotencyError, false},
	NotKept:      {http.StatusGone, idempotencyError, false},
	Failed:       {http.StatusUnprocessableEntity, requestError, false},
	Unavailable:  {http.StatusServiceUnavailable, apiError, true},
	Paused:       {http.StatusServiceUnavailable, apiError, true},
	OverLimit:    {http.StatusServiceUnavailable, apiError, true},
	Overloaded:   {http.StatusServiceUnavailable, apiError, true},
	Misused:      {http.StatusInternalServerError, apiError, false},

	OtherCredential:     {http.StatusConflict, idempotencyError, false},
	UpstreamUnreachable: {http.StatusBadGateway, apiError, true},
	UpstreamFailed:      {http.StatusBadGateway, apiError, false},
}

// Refusal is an error response that the caller gets in place of the handler's response.
type Refusal struct {
	Code   Code   `json:"code"`
	Detail string `json:"detail"`

	Key            string `json:"key,omitempty"`             // with StepHeld: the key that holds the step
	OriginalStatus int    `json:"original_status,omitempty"` // with NotKept, if it is known
}

// These stand for the response of a request that was settled with no result.
var (
	SettledAsDone   = Refusal{Code: NotKept, Detail: "Done, result not kept: this request has had its answer, and was not run again."}
	SettledAsFailed = Refusal{Code: Failed, Detail: "This request failed, and was not run again. To try once more, use a new key."}
)

// Codes returns every code.
func Codes() iter.Seq[Code] { return maps.Keys(kinds) }

// documentation explains each code. The IETF draft asks a refusal to link to it.
const documentation = "https://github.com/onceward/onceward/blob/main/docs/middleware.md#refusals"

type body struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Refusal
	Error stripeError `json:"error"`
}

type stripeError struct {
	Type    string `json:"type"`
	Code    string `json:"code"`
	Message string `json:"message"`
}

// Write answers with r, in Stripe's dialect or the IETF draft's.
func (r Refusal) Write(w http.ResponseWriter, stripe bool) {
	k, header := kinds[r.Code], w.Header()
	e := stripeError{Type: k.errorType, Code: string(r.Code), Message: r.Detail}
	if k.retryable {
		header.Set("Retry-After", "1")
	}
	if stripe {
		header.Set("Stripe-Should-Retry", strconv.FormatBool(k.retryable))
		switch r.Code {
		case Mismatch:
			k.status = http.StatusBadRequest
		case InProgress: // This status and code make the only refusal that stripe-go retries.
			k.status, e.Code = http.StatusTooManyRequests, "lock_timeout"
		}
	}
	header.Set("Content-Type", httpapi.ProblemType)
	header.Set("Cache-Control", "no-store")
	header.Add("Link", "<"+documentation+`>; rel="describedby"; type="text/html"`)
	header.Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(k.status)
	// Detail may quote the request, so the encoder must escape HTML and accept invalid UTF-8, as
	// package v1 does. A failed write only means that the caller has left.
	_ = jsonv1.NewEncoder(w).Encode(body{Type: documentation, Title: http.StatusText(k.status), Status: k.status, Refusal: r, Error: e})
}
