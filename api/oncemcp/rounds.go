package oncemcp

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/internal/guard/mcpguard"
)

// A client older than the revision 2026-07-28 cannot be sent a result that asks for input. For such
// a client, the SDK's innermost middleware asks the questions itself and calls the tool again
// (go-sdk v1.9.1, mcp/mrtr.go:138). If a question fails, it returns an error that looks like one of
// the tool's own, so the guard could not tell a tool that only asked from one that acted first.
//
// The guard therefore skips that middleware and runs the rounds itself. It can do so only if no
// other middleware lies between the two.

// maxRounds limits the rounds of one call. It equals the SDK's own limit (mcp/mrtr.go:17).
const maxRounds = 10

// If next is the SDK's middleware for older clients, sdkDispatcher returns the handler behind it,
// which dispatches a request to its tool. Otherwise it returns nil.
func sdkDispatcher(next mcp.MethodHandler) mcp.MethodHandler {
	var innermost, dispatcher mcp.MethodHandler
	capture := func(into *mcp.MethodHandler) mcp.Middleware {
		return func(h mcp.MethodHandler) mcp.MethodHandler { *into = h; return h }
	}
	// A newly made client has no receiving middleware, so its handler is the bare dispatcher
	// (mcp/shared.go:198). That takes the methods from each request's session, so it also works for
	// a server.
	name := &mcp.Implementation{Name: "onceward"}
	mcp.NewClient(name, nil).AddReceivingMiddleware(capture(&dispatcher))
	mcp.NewServer(name, nil).AddReceivingMiddleware(capture(&innermost))
	if reflect.ValueOf(next).Pointer() != reflect.ValueOf(innermost).Pointer() {
		return nil
	}
	return dispatcher
}

// rounds answers a guarded call. For an older client it also asks the tool's questions.
func (h *handler) rounds(ctx context.Context, req *mcp.CallToolRequest, call mcpguard.Call) (*mcp.CallToolResult, error) {
	result, err := h.round(ctx, ctx, req, call)
	for n := 1; err == nil && (result.InputRequests != nil || result.RequestState != "") && isOlderClient(req); n++ {
		params, next := *req.Params, *req
		params.RequestState, next.Params = result.RequestState, &params
		params.InputResponses, err = ask(ctx, req.Session, result, n)
		if err != nil {
			return nil, unanswered(err, result.RequestState != "" || req.Params.RequestState != "")
		}
		req = &next
		// The tool has started, so let it finish even if the client cancels.
		result, err = h.round(context.WithoutCancel(ctx), ctx, req, call)
	}
	return result, err
}

// isOlderClient reports whether req comes from a client that cannot be sent a result that asks for
// input.
func isOlderClient(req *mcp.CallToolRequest) bool {
	revision, _ := req.Params.Meta[mcp.MetaKeyProtocolVersion].(string)
	return req.Session != nil && revision < mcpguard.SessionlessRevision
}

// ask puts the questions of a tool's nth round to the client.
//
//nolint:staticcheck // Roots and sampling are deprecated only for newer clients.
func ask(ctx context.Context, session *mcp.ServerSession, asked *mcp.CallToolResult, n int) (mcp.InputResponseMap, error) {
	switch {
	case len(asked.InputRequests) == 0 && asked.RequestState == "":
		return nil, errors.New("the server is busy")
	case n == maxRounds:
		return nil, fmt.Errorf("the tool has asked %d times", n)
	}
	responses := mcp.InputResponseMap{}
	for id, question := range asked.InputRequests {
		var err error
		switch question := question.(type) {
		case *mcp.ElicitParams:
			responses[id], err = session.Elicit(ctx, question)
		case *mcp.ListRootsParams:
			responses[id], err = session.ListRoots(ctx, question)
		// This is a sampling request. Send it in the form with tools, whose JSON is a superset of
		// the other form's.
		default:
			sampling := new(mcp.CreateMessageWithToolsParams)
			err = convert(question, sampling)
			if err == nil {
				responses[id], err = session.CreateMessageWithTools(ctx, sampling)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return responses, nil
}

// unanswered returns the error for a call whose question failed. It does not wrap cause, so that
// the code of the client's error is not passed on as the call's.
func unanswered(cause error, mayHaveActed bool) error {
	advice := "Nothing happened. You may call again."
	if mayHaveActed {
		advice = "The tool may have acted before it asked. Do not use another key: repeat the call with the same arguments and key, to be asked again."
	}
	return fmt.Errorf("the tool did not get the input that it asked for: %s\n[onceward] %s", cause.Error(), advice)
}
