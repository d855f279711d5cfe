// Package oncemcp makes an MCP server's tools safe for a model to retry. It is
// middleware for the official Go SDK:
//
//	guard, err := oncemcp.New(store, oncemcp.Options{Scope: oncemcp.SingleTenant, Namespace: "billing"})
//	server.AddReceivingMiddleware(guard)
//
// Each tool that is not marked read-only gains the argument idempotency_key, and
// runs once for each key. An identical call under a fresh key does not run until the
// client has had the first one's answer. A tool with a step runs once for each step,
// whatever the key. The added tool onceward_status tells whether a key ran. Every
// replay and refusal says in words what happened and what to do next.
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
	"github.com/onceward/onceward/internal/guard/mcpguard"
)

// What the guard adds to a server.
const (
	KeyArgument = "idempotency_key"
	StatusTool  = "onceward_status"
)

// Options adjusts [New]. Scope and Namespace are required.
type Options struct {
	// Scope tells callers apart, so that one never gets another's result.
	Scope Scope

	// Namespace holds the records. It must be this server's alone, or a server that
	// shares the store could get this one's answers.
	Namespace string

	// Steps names, for a tool, the arguments that identify its action, such as
	// {"pay": {"order_id"}}. The tool then runs once for each set of their values,
	// and its key is optional. While a step names a tool or an argument that is not
	// listed, the calls that it may have been meant for are refused.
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

// New returns middleware that keeps its records in store.
//
// A replay does not reach what is behind the guard, so add it before any other
// receiving middleware: the SDK runs the last added first. To learn of a tool, the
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
	if errors.Is(err, mcpguard.ErrNoNamespace) {
		return nil, fmt.Errorf(`oncemcp: namespace: %w. If it has run without one before, set Namespace: "mcp" to keep its records`, err)
	} else if err != nil {
		return nil, fmt.Errorf("oncemcp: %w", err)
	}
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return (&handler{guard: guard, scope: opts.Scope, next: next, dispatcher: sdkDispatcher(next)}).handle
	}, nil
}
