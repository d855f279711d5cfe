package oncemcp

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/internal/guard/mcpguard"
)

// A client before the revision 2026-07-28 cannot be sent a request for input. For such
// a client the SDK's innermost middleware asks the questions and calls the tool again,
// and if that fails it returns an error like any of the tool's own. The guard could
// then not tell a tool that only asked from one that acted first.
//
// So the guard takes that middleware's place when nothing else is between the two.

// maxRounds is how often a tool may ask within one call. It is the SDK's own limit.
const maxRounds = 10

// sdkDispatcher returns the handler that the SDK's middleware for older clients
// calls, if next is that middleware. Otherwise it returns nil.
func sdkDispatcher(next mcp.MethodHandler) mcp.MethodHandler {
	var innermost, dispatcher mcp.MethodHandler
	capture := func(into *mcp.MethodHandler) mcp.Middleware {
		return func(h mcp.MethodHandler) mcp.MethodHandler { *into = h; return h }
	}
	// A new client has only the dispatcher, which goes by the session of each request.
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
		result, err = h.round(context.WithoutCancel(ctx), ctx, req, call) // A call that has begun is finished.
	}
	return result, err
}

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
		default: // Each kind of sampling is answered as the kind with tools, whose JSON includes the other's.
			sampling := new(mcp.CreateMessageWithToolsParams)
			if err = convert(question, sampling); err == nil {
				responses[id], err = session.CreateMessageWithTools(ctx, sampling)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return responses, nil
}

func unanswered(cause error, mayHaveActed bool) error {
	advice := "Nothing happened. You may call again."
	if mayHaveActed {
		advice = "The tool may have acted before it asked. Do not use another key: repeat the call with the same arguments and key, to be asked again."
	}
	return fmt.Errorf("the tool did not get the input that it asked for: %s\n[onceward] %s", cause.Error(), advice)
}
