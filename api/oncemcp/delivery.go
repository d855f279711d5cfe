package oncemcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/internal/fingerprint"
	"github.com/onceward/onceward/internal/mcpguard"
)

// pingTimeout is how long a client on HTTP has to show that it is still listening.
const pingTimeout = 2 * time.Second

// requestName names the request with this id among those of all clients.
func requestName(from mcp.Request, id any) string {
	if onHTTP(from) && from.GetSession().ID() == "" {
		// A stateless server has a session for each message, so only the credential
		// ties a cancellation to its call.
		return fingerprint.Bytes([]byte(from.GetExtra().Header.Get("Authorization"))).String() + jsonName(id)
	}
	return nameIn(from.GetSession(), id)
}

// nameIn names a request's id or a progress token within a session.
func nameIn(session mcp.Session, id any) string { return fmt.Sprintf("%p %s", session, jsonName(id)) }

func jsonName(id any) string {
	text, _ := json.Marshal(id) // It was read from JSON.
	return mcpguard.NameOf(text)
}

func onHTTP(req mcp.Request) bool { return req.GetExtra() != nil && req.GetExtra().Header != nil }

// deliver tells receipt whether the answer that is about to be returned reaches the
// client. The SDK ends a request's context with no cause of its own once it has
// written the answer, and with one if the client cancels or disconnects first.
func deliver(ctx context.Context, req *mcp.CallToolRequest, receipt *mcpguard.Receipt) {
	if !receipt.Owed() || ctx.Err() != nil || !listening(ctx, req) {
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

// listening reports whether the client's HTTP request is still there to be answered.
// The SDK does not end a context when it breaks, and does not say when a write fails.
func listening(ctx context.Context, req *mcp.CallToolRequest) bool {
	if !onHTTP(req) {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	err := req.Session.Ping(ctx, nil)
	if req.Session.ID() == "" { // A stateless server sends no ping, but its session closes with the request.
		return !errors.Is(err, mcp.ErrConnectionClosed)
	}
	return err == nil
}
