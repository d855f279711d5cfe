// Package oncemcp makes an MCP server's tools safe for a model to retry. It is middleware for the
// official Go SDK:
//
//	guard, err := oncemcp.New(store, oncemcp.Options{Scope: oncemcp.SingleTenant, Namespace: "billing"})
//	server.AddReceivingMiddleware(guard)
//
// Each tool that is not declared read-only gains the argument idempotency_key, and runs once for
// each key. An identical call under a fresh key does not run until the client has received the
// first call's answer. A tool with a step (see [Options]) runs once for each step, whatever the
// key. The guard also adds the tool onceward_status, which tells whether a key ran. Every replay
// and refusal tells the model in words what happened and what to do next.
//
// A handler's context does not end when the client cancels, and once.GrantFrom returns the call's
// grant from it. A handler's error does not prove that nothing happened, so the key does not run
// again and its step is left in doubt. Wrap an error with once.DidNotRun or once.Final if you know
// what happened.
package oncemcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/guard"
	"github.com/onceward/onceward/internal/guard/envelope"
	"github.com/onceward/onceward/internal/guard/mcpguard"
	"github.com/onceward/onceward/internal/guard/verdict"
)

// KeyArgument is the name of the argument that the guard adds to each guarded tool, and StatusTool
// is the name of the tool that it adds to the server.
const (
	KeyArgument = "idempotency_key"
	StatusTool  = "onceward_status"
)

// Outcome says what the guard did with a call. Ran is true if it called the tool, and InDoubt if that
// left the key in doubt. Replayed is true if an earlier call's result answered this one. Refusal is the
// code of a refusal, if that is why nothing ran.
type Outcome = guard.Outcome

// Options adjusts [New]. Scope and Namespace are required.
type Options struct {
	// Scope tells callers apart, so that one never gets another's result.
	Scope Scope

	// Namespace holds this server's records. No other server may use it, or one could get the
	// other's answers.
	Namespace string

	// Steps maps a tool to the arguments that identify its action, such as {"pay": {"order_id"}}.
	// The tool then runs once for each set of their values, and its key is optional. If a step
	// names a tool or an argument that the server does not list, the guard assumes a misspelling,
	// and refuses the calls that the step may have been meant for.
	Steps map[string][]string

	// ReadOnly lists tools to leave unguarded even though they have no ReadOnlyHint.
	ReadOnly []string

	// CleanErrors lists tools that fail only before they act, so that any error releases the key.
	CleanErrors []string

	// Timeout ends a handler's context after this long. The default is five minutes.
	Timeout time.Duration

	// Reconcile, if set, finds out what became of a call that is in doubt, when a retry meets that call.
	// It is the function that once.Reconcile takes: it returns the result that the tool would have
	// given, or an error that is wrapped with once.Final or once.DidNotRun. Any other error leaves the
	// key in doubt. [NewWorker] runs it in the background too.
	Reconcile func(context.Context, api.Record) (*mcp.CallToolResult, error)

	// Lease, TTL, Wait and Settle have the same meanings and defaults as in once.Op.
	Lease, TTL, Wait, Settle time.Duration

	// Observe, if set, is told the outcome of each guarded call, for metrics.
	Observe func(Outcome)

	// MaxArgumentBytes bounds the JSON of a guarded call's arguments. The default
	// is 1 MiB.
	MaxArgumentBytes int

	// Logger receives warnings about keys left in doubt, failures of the store, and options that
	// name no tool. The default is [slog.Default].
	Logger *slog.Logger
}

// New returns middleware that keeps its records in store.
//
// Add it before any other receiving middleware. The SDK runs the last one added first, so your
// other middleware, such as a check of permissions, then also sees the calls that the guard answers
// with a replay.
//
// Before each call, the guard sends a tools/list to the handler behind it, to read the tool's
// current definition.
func New(store *api.Store, opts Options) (mcp.Middleware, error) {
	g, err := newGuard(store, opts)
	if err != nil {
		return nil, err
	}
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return (&handler{guard: g, scope: opts.Scope, next: next, dispatcher: sdkDispatcher(next)}).handle
	}, nil
}

// NewWorker returns a worker that calls opts.Reconcile with no retry to prompt it. Give it the options
// that you gave [New], and call its Run.
func NewWorker(store *api.Store, opts Options) (*once.Worker, error) {
	if opts.Reconcile == nil {
		return nil, errors.New("oncemcp: reconcile: required for a worker")
	}
	g, err := newGuard(store, opts)
	if err != nil {
		return nil, err
	}
	return g.Worker(), nil
}

func newGuard(store *api.Store, opts Options) (*mcpguard.Guard, error) {
	switch {
	case store == nil:
		return nil, errors.New("oncemcp: the store must not be nil")
	case opts.Scope == nil:
		return nil, errors.New("oncemcp: scope: required; choose SingleTenant, ScopeUser, or a function of your own")
	}
	config := mcpguard.Config{
		Namespace: opts.Namespace, Steps: opts.Steps, ReadOnly: opts.ReadOnly, CleanErrors: opts.CleanErrors,
		Lease: opts.Lease, TTL: opts.TTL, Wait: opts.Wait, Timeout: opts.Timeout, Settle: opts.Settle,
		MaxArgumentBytes: opts.MaxArgumentBytes, Logger: opts.Logger, Observe: opts.Observe,
	}
	if opts.Reconcile != nil {
		config.Reconcile = opts.reconcile
	}
	g, err := mcpguard.New(store, config)
	if errors.Is(err, mcpguard.ErrNoNamespace) {
		return nil, fmt.Errorf(`oncemcp: namespace: %w. If it has run without one before, set Namespace: "mcp" to keep its records`, err)
	} else if err != nil {
		return nil, fmt.Errorf("oncemcp: %w", err)
	}
	return g, nil
}

// reconcile calls o.Reconcile, and returns its result as the guard stores one.
func (o Options) reconcile(ctx context.Context, record api.Record) (envelope.Given, error) {
	result, err := o.Reconcile(ctx, record)
	if result == nil && verdict.Of(err) == verdict.Final {
		return envelope.Given(jsonobject.Value(err.Error())), err
	} else if result == nil {
		return nil, err
	}
	data, unwritable := marshal(result)
	parsed, _ := jsonobject.Parse(data)
	return mcpguard.GivenOf(parsed), cmp.Or(unwritable, err)
}
