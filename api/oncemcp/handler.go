package oncemcp

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/base/tracing"
	"github.com/onceward/onceward/internal/guard/mcpguard"
	"github.com/onceward/onceward/internal/guard/verdict"
)

// handler is the guard's place in one server's chain of receiving middleware.
type handler struct {
	guard *mcpguard.Guard
	scope Scope
	next  mcp.MethodHandler

	// dispatcher, if set, takes the place of next for the guarded calls of older clients; see
	// [sdkDispatcher].
	dispatcher mcp.MethodHandler

	progress  mcpguard.Progress
	filtering sync.Once // Installs filterProgress.
}

func (h *handler) handle(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
	switch req := req.(type) {
	case *mcp.ListToolsRequest:
		return h.list(ctx, req)
	case *mcp.CallToolRequest:
		if req.Params != nil {
			return h.call(ctx, req)
		}
	case *mcp.ServerRequest[*mcp.CancelledParams]:
		// The answer may already have been sent, and then there is no context for this cancellation
		// to end.
		if req.Params != nil {
			h.guard.Cancelled(nameIn(req.Session, req.Params.RequestID))
		}
	}
	return h.next(ctx, method, req)
}

// call answers a tools/call, and passes it on unchanged if its tool is not guarded.
func (h *handler) call(ctx context.Context, req *mcp.CallToolRequest) (mcp.Result, error) {
	arrived, receipt := time.Now(), h.guard.Receive(nameIn(req.Session, req.ID.Raw()))
	h.progress.Reuse(nameIn(req.Session, req.Params.GetProgressToken()))
	tool, err := h.find(ctx, req)
	if coded, ok := errors.AsType[*jsonrpc.Error](err); ok && mcpguard.TurnsAway(coded.Code) {
		return nil, coded
	} else if err != nil {
		return nil, fmt.Errorf("nothing was run, because the tools could not be listed: %w", err)
	} else if h.guard.Passes(tool) {
		return h.next(ctx, "tools/call", req)
	}
	var result *mcp.CallToolResult
	scope, scopeErr := h.scope.of(req)
	if scopeErr != nil {
		result, err = decode(mcpguard.Refusal(mcpguard.ScopeMissing, "Nothing was run, because the caller is unknown: %v. Tell the user.", scopeErr))
	} else {
		result, err = h.rounds(ctx, req, mcpguard.Call{Tool: tool, Arguments: jsontext.Value(req.Params.Arguments), Scope: scope, Receipt: receipt})
	}
	if !errors.Is(err, errUnreadable) {
		stored := result != nil && result.Meta[mcpguard.MetaReplayed] == true || tool.Name == StatusTool
		deliver(ctx, req, receipt, stored && time.Since(arrived) < fastReplayLimit)
	}
	if err != nil {
		return nil, err
	}
	return result, nil
}

// round passes one request through the guard. client is the context that ends when the client gives
// up, which ctx may not.
func (h *handler) round(ctx, client context.Context, req *mcp.CallToolRequest, call mcpguard.Call) (*mcp.CallToolResult, error) {
	var own *mcp.CallToolResult
	var failure error
	call.RequestState, call.HasResponses = req.Params.RequestState, len(req.Params.InputResponses) > 0
	call.Trace.Parent, _ = req.Params.Meta[tracing.ParentName].(string)
	call.Trace.State, _ = req.Params.Meta[tracing.StateName].(string)
	reply := h.guard.Do(ctx, call, func(ctx context.Context, arguments jsontext.Value) (mcpguard.Response, error) {
		defer h.followProgress(client, req)()
		own, failure = h.run(ctx, req, arguments)
		return responseOf(own, failure)
	})
	if reply.Ran && failure != nil {
		return nil, withAdvice(failure, reply.Advice)
	}
	result, err := decode(reply.Result)
	if err != nil || !reply.Ran {
		return result, err
	}
	// Amend the handler's own result, because it has fields that JSON does not carry, such as its
	// Go error.
	amended := *own
	amended.Content, amended.Meta = result.Content, result.Meta
	return &amended, nil
}

// run calls the tool with these arguments in place of the request's.
func (h *handler) run(ctx context.Context, req *mcp.CallToolRequest, arguments jsontext.Value) (*mcp.CallToolResult, error) {
	params, forwarded := *req.Params, *req
	params.Arguments, forwarded.Params = rawMessage(arguments), &params
	next := h.next
	if h.dispatcher != nil && isOlderClient(req) {
		next = h.dispatcher
	}
	answer, err := next(ctx, "tools/call", &forwarded)
	if err != nil {
		return nil, err
	}
	if result, ok := answer.(*mcp.CallToolResult); ok && result != nil {
		return result, nil
	}
	return nil, fmt.Errorf("the tool's result is a %T", answer)
}

// responseOf converts what a handler returned for the guard, and takes a verdict from its Go error
// if that carries one.
func responseOf(result *mcp.CallToolResult, failure error) (response mcpguard.Response, _ error) {
	if failure != nil {
		response = mcpguard.Response{Result: mcpguard.Failure(failure.Error())}
		if coded, ok := errors.AsType[*jsonrpc.Error](failure); ok {
			response = mcpguard.ProtocolError(coded.Code, failure.Error())
		}
	} else {
		data, err := marshal(result)
		if err != nil {
			return response, err
		}
		response.Result, _ = jsonobject.Parse(data)
		failure = result.GetError()
	}
	switch v := verdict.Of(failure); {
	case verdict.RanNothing(v):
		response.Verdict = verdict.NotRun
	case v == verdict.Final:
		response.Verdict = verdict.Final
	case errors.Is(failure, context.DeadlineExceeded), once.CodeOf(failure) == once.InDoubt:
		response.Verdict = verdict.InDoubt
	}
	return response, nil
}

// withAdvice appends advice to failure's message. A JSON-RPC error keeps its code and data.
func withAdvice(failure error, advice string) error {
	if coded, ok := errors.AsType[*jsonrpc.Error](failure); ok && advice == "" {
		return coded
	} else if ok {
		advised := &jsonrpc.Error{Code: coded.Code, Message: failure.Error() + "\n" + advice, Data: coded.Data}
		// The SDK would replace the message of an error with this code (go-sdk v1.9.1,
		// internal/jsonrpc2/conn.go:724), and the advice would be lost.
		if coded.Code == jsonrpc.CodeMethodNotFound {
			advised.Code = jsonrpc.CodeInternalError
		}
		return advised
	}
	return fmt.Errorf("%w\n%s", failure, advice)
}

var errUnreadable = errors.New("the call has run, and must not be repeated, but its result cannot be read")

func decode(result jsonobject.Object) (*mcp.CallToolResult, error) {
	decoded := new(mcp.CallToolResult)
	if err := convert(result, decoded); err != nil {
		return nil, fmt.Errorf("%w: %w", errUnreadable, err)
	}
	return decoded, nil
}
