// Package oncemcp makes an MCP server's tools safe for a model to retry. It is
// middleware for the official Go SDK:
//
//	guard, err := oncemcp.New(store, oncemcp.Options{Scope: oncemcp.SingleTenant})
//	server.AddReceivingMiddleware(guard)
//
// Each tool that is not marked read-only gains the argument idempotency_key, and
// runs once for each key. A tool with a step runs once for each step, whatever the
// key. The added tool onceward_status tells whether a key ran. Every replay and
// refusal says in words what happened and what to do next.
//
// A handler's context outlives the client's cancellation, and once.GrantFrom
// reads it. A handler's error is no proof that nothing happened, so its key does
// not run again and its step is left in doubt, unless the error is marked with
// once.DidNotRun or once.Final.
package oncemcp

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/guarding"
	"github.com/onceward/onceward/internal/mcpguard"
)

// What the guard adds to a server.
const (
	KeyArgument = "idempotency_key"
	StatusTool  = "onceward_status"
)

// Options adjusts [New]. Only Scope is required.
type Options struct {
	// Scope tells callers apart, so that one never gets another's result.
	Scope Scope

	// Namespace holds the records. Servers that share a store need one each. The
	// default is "mcp".
	Namespace string

	// Steps names, for a tool, the arguments that identify its action, such as
	// {"pay": {"order_id"}}. The tool then runs once for each set of their values,
	// and its key is optional.
	Steps map[string][]string

	// ReadOnly are tools to leave unguarded, though they have no ReadOnlyHint.
	ReadOnly []string

	// CleanErrors are tools whose every error means that nothing happened.
	CleanErrors []string

	// Timeout ends a handler's context. The default is five minutes.
	Timeout time.Duration

	// These are as in once.Op, and have its defaults.
	Lease, TTL, Wait time.Duration

	// MaxArgumentBytes bounds the JSON of a guarded call's arguments. The default
	// is 1 MiB.
	MaxArgumentBytes int

	// Logger is told of keys left in doubt, of the store's failures, and of
	// options that name no tool. The default is [slog.Default].
	Logger *slog.Logger
}

// Scope says whose call this is. Keys and steps count within a scope, which must be
// the same on every retry, and so cannot be the session. An error, or an empty
// scope, refuses the call.
type Scope func(*mcp.CallToolRequest) (string, error)

// SingleTenant is the [Scope] of a server with one user, as on stdio.
func SingleTenant(*mcp.CallToolRequest) (string, error) { return guarding.SingleTenant, nil }

// ScopeUser is the [Scope] of the UserID that a bearer token was verified for.
func ScopeUser(r *mcp.CallToolRequest) (string, error) {
	if r.Extra == nil || r.Extra.TokenInfo == nil {
		return "", errors.New("the request has no verified token")
	}
	return r.Extra.TokenInfo.UserID, nil
}

// New returns middleware that keeps its records in store.
//
// A replay does not reach what is behind the guard, so add middleware that checks
// permissions after it: the SDK runs the last added first. To learn of a tool, the
// guard sends a tools/list through what is behind it before each call.
func New(store *api.Store, opts Options) (mcp.Middleware, error) {
	switch {
	case store == nil:
		return nil, errors.New("oncemcp: the store must not be nil")
	case opts.Scope == nil:
		return nil, errors.New("oncemcp: scope: required; choose SingleTenant, ScopeUser, or a function of your own")
	}
	guard, err := mcpguard.New(store, mcpguard.Config{
		Namespace: opts.Namespace, Steps: opts.Steps, ReadOnly: opts.ReadOnly, CleanErrors: opts.CleanErrors,
		Lease: opts.Lease, TTL: opts.TTL, Wait: opts.Wait, Timeout: opts.Timeout,
		MaxArgumentBytes: opts.MaxArgumentBytes, Logger: opts.Logger,
	})
	if err != nil {
		return nil, fmt.Errorf("oncemcp: %w", err)
	}
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return (&handler{guard: guard, scope: opts.Scope, next: next}).handle
	}, nil
}
