package oncemcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/jsonobject"
	"github.com/onceward/onceward/internal/mark"
	"github.com/onceward/onceward/internal/mcpguard"
)

type handler struct {
	guard *mcpguard.Guard
	scope Scope
	next  mcp.MethodHandler

	checkedOptions sync.Once
}

func (h *handler) handle(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
	switch req := req.(type) {
	case *mcp.ListToolsRequest:
		return h.list(ctx, req)
	case *mcp.CallToolRequest:
		if req.Params != nil {
			return h.call(ctx, req)
		}
	}
	return h.next(ctx, method, req)
}

func (h *handler) call(ctx context.Context, req *mcp.CallToolRequest) (mcp.Result, error) {
	tool, err := h.find(ctx, req)
	if err != nil {
		return nil, fmt.Errorf("nothing was run, because the tools could not be listed: %w", err)
	} else if h.guard.Passes(tool) {
		return h.next(ctx, "tools/call", req)
	}
	scope, err := h.scope(req)
	if err != nil {
		return decode(mcpguard.Refusal(mcpguard.ScopeMissing, "Nothing was run, because the caller is unknown: %v. Tell the user.", err))
	}

	var own *mcp.CallToolResult
	var failure error
	reply := h.guard.Do(ctx, mcpguard.Call{Tool: tool, Arguments: jsontext.Value(req.Params.Arguments), Scope: scope},
		func(ctx context.Context, arguments jsontext.Value) (mcpguard.Response, error) {
			own, failure = h.run(ctx, req, arguments)
			return responseOf(own, failure)
		})
	if reply.Ran && failure != nil {
		return nil, withAdvice(failure, reply.Advice)
	}
	result, err := decode(reply.Result)
	if err != nil {
		return nil, err
	} else if !reply.Ran {
		return result, nil
	}
	// The handler's own result has parts that JSON does not, such as its error.
	amended := *own
	amended.Content, amended.Meta = result.Content, result.Meta
	return &amended, nil
}

func (h *handler) run(ctx context.Context, req *mcp.CallToolRequest, arguments jsontext.Value) (*mcp.CallToolResult, error) {
	params, forwarded := *req.Params, *req
	params.Arguments, forwarded.Params = json.RawMessage(arguments), &params
	answer, err := h.next(ctx, "tools/call", &forwarded)
	if err != nil {
		return nil, err
	}
	if result, ok := answer.(*mcp.CallToolResult); ok && result != nil {
		return result, nil
	}
	return nil, fmt.Errorf("the tool's result is a %T", answer)
}

func responseOf(result *mcp.CallToolResult, failure error) (response mcpguard.Response, _ error) {
	if failure != nil {
		response = mcpguard.Response{Result: mcpguard.Failure(failure.Error())}
		if coded, ok := errors.AsType[*jsonrpc.Error](failure); ok {
			response = mcpguard.ProtocolError(coded.Code, failure.Error())
		}
	} else {
		data, err := json.Marshal(result)
		if err != nil {
			return response, err
		}
		response.Result, _ = jsonobject.Parse(data)
		failure = result.GetError()
	}
	switch verdict := mark.Of(failure); {
	case verdict.RanNothing():
		response.Verdict = mcpguard.NotRun
	case verdict == mark.Final:
		response.Verdict = mcpguard.Final
	case errors.Is(failure, context.DeadlineExceeded), once.CodeOf(failure) == once.InDoubt:
		response.Verdict = mcpguard.InDoubt
	}
	return response, nil
}

// withAdvice keeps the code and data of an error of the protocol.
func withAdvice(failure error, advice string) error {
	if coded, ok := errors.AsType[*jsonrpc.Error](failure); ok {
		advised := &jsonrpc.Error{Code: coded.Code, Message: failure.Error() + "\n" + advice, Data: coded.Data}
		if coded.Code == jsonrpc.CodeMethodNotFound { // whose message the SDK would replace
			advised.Code = jsonrpc.CodeInternalError
		}
		return advised
	}
	return fmt.Errorf("%w\n%s", failure, advice)
}

func decode(result jsonobject.Object) (*mcp.CallToolResult, error) {
	decoded := new(mcp.CallToolResult)
	if err := json.Unmarshal(result.JSON(), decoded); err != nil {
		return nil, fmt.Errorf("the call has run, and must not be repeated, but its result cannot be read: %w", err)
	}
	return decoded, nil
}
