package mcphttp

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/onceward/onceward/internal/base/jsonobject"
)

// CodeHeaderMismatch is the JSON-RPC error for a request whose headers contradict its body.
const CodeHeaderMismatch = -32020

// turnedAway lists the statuses with which a transport refuses a request before any tool sees it.
// 404 is not among them, because a session may end during a call. Nor is 400, which some servers give
// for any failure; it counts only with one of the codes in unread.
var turnedAway = []int{
	http.StatusUnauthorized, http.StatusForbidden, http.StatusMethodNotAllowed, http.StatusNotAcceptable,
	http.StatusRequestEntityTooLarge, http.StatusUnsupportedMediaType, http.StatusTooManyRequests, http.StatusRequestHeaderFieldsTooLarge,
}

// unread lists the JSON-RPC errors for a message that is not JSON, is not a request, or contradicts
// its headers.
var unread = []int{-32700, -32600, CodeHeaderMismatch}

func errorCode(message jsonobject.Object) int {
	code, _ := strconv.Atoi(string(message.Object("error").Get("code")))
	return code
}

// Rejection is an HTTP error that a server gave in place of a response to a request.
type Rejection struct {
	Status  int
	Header  http.Header
	Body    []byte
	Message jsonobject.Object // The body, if that is a JSON object.
}

// Error leaves out the body and the header, which may quote a credential.
func (r *Rejection) Error() string {
	text := fmt.Sprintf("the server answered with HTTP %d %s", r.Status, http.StatusText(r.Status))
	if r.Status == http.StatusUnauthorized || r.Status == http.StatusForbidden {
		text += "; check the credentials"
	}
	return text
}

// Unwrap returns [ErrNotRun] if the status proves that the request was not run.
func (r *Rejection) Unwrap() error {
	if slices.Contains(turnedAway, r.Status) || r.Status == http.StatusBadRequest && slices.Contains(unread, errorCode(r.Message)) {
		return ErrNotRun
	}
	return nil
}

// rejectionOf returns nil unless response is a rejection. answered is true if its body is a
// JSON-RPC response to the request.
//
// From the revision 2026-07-28 on, the error of a tool that has run can come with a status such as
// 400. A 4xx with a response is therefore taken as the tool's answer, unless it is an authorization
// challenge or a complaint about the headers.
func rejectionOf(response *http.Response, body []byte, message jsonobject.Object, answered bool) *Rejection {
	status := response.StatusCode
	challenge := status == http.StatusUnauthorized || status == http.StatusForbidden && response.Header.Get("WWW-Authenticate") != ""
	mismatch := errorCode(message) == CodeHeaderMismatch
	timeout := status == http.StatusRequestTimeout || status == 499
	if status < 400 || status < 500 && answered && !challenge && !mismatch && !timeout {
		return nil
	}
	return &Rejection{status, response.Header, body, message}
}
