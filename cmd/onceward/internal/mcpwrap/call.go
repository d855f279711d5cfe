package mcpwrap

import (
	"context"
	"errors"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/guarding"
	"github.com/onceward/onceward/internal/jsonobject"
	"github.com/onceward/onceward/internal/mcpguard"
)

// The grant, in the _meta of a guarded call.
const (
	metaToken         = "onceward/token"
	metaDownstreamKey = "onceward/downstream-key"
)

// call answers the client's tools/call, or returns nil if the tool is not guarded.
func (s *session) call(ctx context.Context, request jsonobject.Object) jsonobject.Object {
	tool, err := s.find(ctx, request)
	if err != nil {
		return failure(codeInternalError, "nothing was run, because the server's tools could not be listed: "+err.Error())
	} else if s.guard.Passes(tool) {
		return nil
	}
	var own jsonobject.Object // the server's response
	call := mcpguard.Call{Tool: tool, Arguments: request.Object("params").Get("arguments"), Scope: guarding.SingleTenant}
	reply := s.guard.Do(ctx, call, func(ctx context.Context, arguments jsontext.Value) (_ mcpguard.Response, err error) {
		if own, err = s.server.ask(ctx, forwarded(ctx, request, arguments)); errors.Is(err, errNotSent) {
			return mcpguard.Response{}, once.DidNotRun(err)
		} else if err != nil {
			return mcpguard.Response{}, err
		}
		return responseOf(own)
	})
	if failed := own.Object("error"); reply.Ran && failed != nil {
		return own.With("error", failed.With("message", failed.Text("message")+"\n"+reply.Advice))
	}
	return success(request, reply.Result)
}

func forwarded(ctx context.Context, request jsonobject.Object, arguments jsontext.Value) jsonobject.Object {
	grant, _ := once.GrantFrom(ctx)
	params := request.Object("params")
	meta := params.Object("_meta").With(metaToken, grant.Token).With(metaDownstreamKey, grant.DownstreamKey())
	return request.With("params", params.With("arguments", arguments).With("_meta", meta))
}

func responseOf(message jsonobject.Object) (mcpguard.Response, error) {
	if failed := message.Object("error"); failed != nil {
		code, _ := strconv.ParseInt(string(failed.Get("code")), 10, 64)
		return mcpguard.ProtocolError(code, failed.Text("message")), nil
	}
	if result := message.Object("result"); result != nil {
		return mcpguard.Response{Result: result}, nil
	}
	return mcpguard.Response{}, errors.New("the server's response has neither a result nor an error")
}
