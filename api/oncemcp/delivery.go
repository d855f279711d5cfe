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
	// pingTimeout is how long an HTTP client has to answer the ping that checks whether it is still
	// listening.
	pingTimeout = 2 * time.Second

	// A replay that is ready within fastReplayLimit is assumed to beat any timeout of the client.
	fastReplayLimit = 100 * time.Millisecond
)

// nameIn returns a name for a request's id or a progress token that is unique across sessions.
func nameIn(session mcp.Session, id any) string { return fmt.Sprintf("%p %s", session, jsonName(id)) }

func jsonName(id any) string {
	text, _ := marshal(id) // This cannot fail, since id was decoded from JSON.
	return mcpguard.NameOf(text)
}

func onHTTP(req mcp.Request) bool { return req.GetExtra() != nil && req.GetExtra().Header != nil }

// deliver arranges for receipt to learn whether the answer that is about to be returned reaches the
// client. The SDK cancels a request's context without a cause once it has written the answer
// (go-sdk v1.9.1, internal/jsonrpc2/conn.go:770), and with a cause if the client cancels or
// disconnects first.
//
// fastReplay is true if the answer is a replay or a status that was ready within fastReplayLimit.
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

// listening reports whether the client is still waiting for the answer. Over HTTP we have to ask,
// because go-sdk v1.9.1 does not end a call's context when its HTTP request breaks, and does not
// tell middleware when a write fails (internal/jsonrpc2/conn.go:750).
//
// Where there is no way to find out, only a fast replay counts as delivered. A call that is meant
// to run again then first gets a replay, which tells the model to use a new key.
func listening(ctx context.Context, req *mcp.CallToolRequest, fastReplay bool) bool {
	if !onHTTP(req) {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	if req.Session.ID() == "" {
		// A stateless server cannot send the ping, but the error shows whether the session has
		// closed, which it does when the request ends. An older client may cancel with a
		// notification instead, which the SDK drops, so for such a client an open session proves
		// nothing.
		return !errors.Is(req.Session.Ping(ctx, nil), mcp.ErrConnectionClosed) && (fastReplay || !isOlderClient(req))
	}
	if !pingsOnOwnStream(req.Session) {
		return fastReplay
	}
	// A client that ignores pings looks the same as one that has hung, so after a timeout only a
	// fast replay counts.
	err := req.Session.Ping(ctx, nil)
	return err == nil || fastReplay && errors.Is(err, context.DeadlineExceeded)
}

// pingsOnOwnStream reports whether a ping travels in the HTTP response of the call that sends it.
// With JSONResponse it travels on another stream, and so says nothing about that call (go-sdk
// v1.9.1, mcp/streamable.go:2046).
//
// The SDK does not export the setting (streamable.go:929), so we read it by reflection. If a later
// version moves it, the result is false, which is the safe answer.
func pingsOnOwnStream(session *mcp.ServerSession) bool {
	field := reflect.ValueOf(session).Elem().FieldByName("mcpConn")
	if field.Kind() != reflect.Interface || reflect.Indirect(field.Elem()).Kind() != reflect.Struct {
		return false
	}
	asJSON := reflect.Indirect(field.Elem()).FieldByName("jsonResponse")
	return asJSON.Kind() == reflect.Bool && !asJSON.Bool()
}
