package mcpwrap

import (
	"errors"
	"strconv"

	"github.com/onceward/onceward/cmd/onceward/internal/mcphttp"
	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/guard/mcpguard"
)

// These are error codes of JSON-RPC.
const (
	codeParseError     = -32700
	codeInvalidRequest = -32600
	codeMethodNotFound = -32601
	codeInvalidParams  = -32602
	codeInternalError  = -32603
)

func envelope() jsonobject.Object { return jsonobject.Object{}.With("jsonrpc", "2.0").With("id", nil) }

func newRequest(method string, params jsonobject.Object) jsonobject.Object {
	return envelope().With("method", method).With("params", params)
}

// paramsWithMeta returns the initial params for a request that we make on behalf of the client's
// request. They copy its _meta, which may name the protocol revision, but not its progress token.
func paramsWithMeta(request jsonobject.Object) jsonobject.Object {
	if meta := request.Object("params").Object("_meta"); meta != nil {
		return jsonobject.Object{}.With("_meta", meta.Without("progressToken"))
	}
	return jsonobject.Object{}
}

func progressTokenOf(request jsonobject.Object) string {
	return mcpguard.NameOf(request.Object("params").Object("_meta").Get("progressToken"))
}

func failure(code int, message string) jsonobject.Object {
	return envelope().With("error", jsonobject.Object{}.With("code", code).With("message", "onceward: "+message))
}

// failureOf returns the response to a request that the server did not answer. It keeps the JSON-RPC
// error in a rejection, since a client may act on its code.
func failureOf(err error) jsonobject.Object {
	rejection, ok := errors.AsType[*mcphttp.Rejection](err)
	if !ok || errorCode(rejection.Message) == 0 {
		return failure(codeInternalError, err.Error())
	}
	return envelope().With("error", rejection.Message.Object("error").With("message", errorText(rejection.Message)+" (onceward: "+err.Error()+")"))
}

// success wraps result in a response. From the revision 2026-07-28 on, a request names its revision
// and expects a resultType, so success adds one if it is missing.
func success(request, result jsonobject.Object) jsonobject.Object {
	if mcphttp.RevisionOf(request) >= mcpguard.SessionlessRevision && !result.Has("resultType") {
		result = result.With("resultType", "complete")
	}
	return envelope().With("result", result)
}

func errorCode(message jsonobject.Object) int64 {
	code, _ := strconv.ParseInt(string(message.Object("error").Get("code")), 10, 64)
	return code
}

func errorText(message jsonobject.Object) string { return message.Object("error").Text("message") }
