package oncemcp

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/internal/guard/mcpguard"
)

const (
	// pingTimeout is how long a client on HTTP has to show that it is still listening.
	pingTimeout = 2 * time.Second

	// fastReplayLimit is how soon a replay must be ready for no timeout to have come first.
	fastReplayLimit = 100 * time.Millisecond
)

// nameIn names a request's id or a progress token within a session.
func nameIn(session mcp.Session, id any) string { return fmt.Sprintf("%p %s", session, jsonName(id)) }

func jsonName(id any) string {
	text, _ := marshal(id) // It was read from JSON.
	return mcpguard.NameOf(text)
}

func onHTTP(req mcp.Request) bool { return req.GetExtra() != nil && req.GetExtra().Header != nil }

// deliver tells receipt whether the answer that is about to be returned reaches the
// client. The SDK ends a request's context with no cause of its own once it has
// written the answer, and with one if the client cancels or disconnects first.
//
// fastReplay says that the answer is a replay that was ready at once.
func deliver(ctx context.Context, req *mcp.CallToolRequest, receipt *mcpguard.Receipt, fastReplay bool) {
	if !receipt.HasEntries() || ctx.Err() != nil || !listening(ctx, req, fastReplay) {
		return
	}
	receipt.Sending()
	context.AfterFunc(ctx, func() {
		if context.Cause(ctx) == context.Canceled { //nolint:errorlint // a client's cancellation wraps it
			receipt.Sent()
		} else {
			receipt.Lost()
		}
	})
}

// listening reports whether the client is still waiting for the answer to its HTTP
// request. The SDK does not end a context when a request breaks, and does not say
// when a write fails.
//
// Where nothing can show it, only a fastReplay replay counts. A call that is meant to run
// again then first gets that replay, which tells the model to use a new key.
func listening(ctx context.Context, req *mcp.CallToolRequest, fastReplay bool) bool {
	if !onHTTP(req) {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	if req.Session.ID() == "" {
		// A stateless server sends no ping, but its session closes with the request. An
		// older client may cancel by a notification instead, which the SDK then drops.
		return !errors.Is(req.Session.Ping(ctx, nil), mcp.ErrConnectionClosed) && (fastReplay || !isOlderClient(req))
	}
	if !pingsOnOwnStream(req.Session) {
		return fastReplay
	}
	// A client that had the ping and ignores it is no different from one that has hung.
	err := req.Session.Ping(ctx, nil)
	return err == nil || fastReplay && errors.Is(err, context.DeadlineExceeded)
}

// pingsOnOwnStream reports whether a ping goes in the response to the call that it is
// sent from. With JSONResponse it goes on another stream, and so says nothing of the call.
// The SDK (v1.9.1) does not export that setting, and if it has moved, the answer is no.
func pingsOnOwnStream(session *mcp.ServerSession) bool {
	field := reflect.ValueOf(session).Elem().FieldByName("mcpConn")
	if field.Kind() != reflect.Interface || reflect.Indirect(field.Elem()).Kind() != reflect.Struct {
		return false
	}
	asJSON := reflect.Indirect(field.Elem()).FieldByName("jsonResponse")
	return asJSON.Kind() == reflect.Bool && !asJSON.Bool()
}
