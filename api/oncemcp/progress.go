package oncemcp

import (
	"context"
	"reflect"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// followProgress drops the progress notifications that req's tool sends after ctx has ended, until
// done is called.
func (h *handler) followProgress(ctx context.Context, req *mcp.CallToolRequest) (done func()) {
	token := req.Params.GetProgressToken()
	server := serverOf(req.Session)
	if token == nil || server == nil {
		return func() {}
	}
	h.filtering.Do(func() { server.AddSendingMiddleware(h.filterProgress) })
	return h.progress.Follow(ctx, nameIn(req.Session, token))
}

// filterProgress is the sending middleware that drops those notifications.
func (h *handler) filterProgress(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		report, ok := req.GetParams().(*mcp.ProgressNotificationParams)
		if ok && report != nil && h.progress.Silenced(nameIn(req.GetSession(), report.ProgressToken)) {
			return nil, nil // An error might make the tool stop half way.
		}
		return next(ctx, method, req)
	}
}

// serverOf returns the server of a session. We need it to add sending middleware, which is the only
// place that sees a tool's progress. go-sdk v1.9.1 does not export the field (mcp/server.go:1799),
// so we read it by reflection, and return nil if a later version moves it.
func serverOf(session *mcp.ServerSession) *mcp.Server {
	if session == nil {
		return nil
	}
	field := reflect.ValueOf(session).Elem().FieldByName("server")
	if !field.IsValid() || field.Type() != reflect.TypeFor[*mcp.Server]() {
		return nil
	}
	return (*mcp.Server)(field.UnsafePointer())
}
