// Package mcpguard makes MCP tool calls run at most once. It works on the JSON of calls and
// results, so that the middleware for the Go SDK (api/oncemcp) and the wrapper for any server
// (onceward mcp) can share it. [Guard.Do] is the entry point.
//
// A call runs once for each key. It also does not run while an identical call under another key is
// running, is in doubt, or has an answer that the client has not received. The outbox (outbox.go)
// records such calls in the store, identical.go decides which of them runs, and a [Receipt] tracks
// whether an answer was delivered.
//
// A model reads only a result's text, and clients check structuredContent against the tool's output
// schema, which may allow no extra member. The guard therefore adds only text and _meta to a
// result, and its refusals are errors with no structuredContent.
package mcpguard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/internal/base/grantkey"
	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/base/tracing"
	"github.com/onceward/onceward/internal/guard"
	"github.com/onceward/onceward/internal/guard/envelope"
	"github.com/onceward/onceward/internal/guard/verdict"
)

// The names that clients, models and servers see.
const (
	keyArgument = "idempotency_key"
	StatusTool  = "onceward_status"

	// These are members of a result's _meta.
	metaKey      = "onceward/key"
	MetaReplayed = "onceward/replayed"
	metaRefused  = "onceward/refused"
	metaWarning  = "onceward/warning"
	metaVerdict  = "onceward/verdict" // The tool sets this one, and the guard reads it.
)

// SessionlessRevision is the first revision of MCP in which each request names its own revision.
// From it on, a tool that needs input returns its questions as a result, and the client calls again
// with the answers. Revisions are dates, so they can be compared as strings.
const SessionlessRevision = "2026-07-28"

// Defaults and limits.
const (
	DefaultTimeout          = 5 * time.Minute
	DefaultMaxArgumentBytes = 1 << 20
	maxKeyBytes             = 255
	MaxPages                = 1000 // The most pages of tools/list that are read in one listing.
)

// Config holds the settings that the middleware and the wrapper share. The fields are explained in
// oncemcp.Options.
type Config struct {
	Namespace                 string
	Steps                     map[string][]string
	ReadOnly, CleanErrors     []string
	Lease, TTL, Wait, Timeout time.Duration
	MaxArgumentBytes          int
	Logger                    *slog.Logger

	Reconcile func(context.Context, api.Record) (envelope.Given, error)
	Settle    time.Duration
	Observe   func(guard.Outcome)
}

// ErrNoNamespace is returned for a [Config] without a namespace. The caller prefixes it with the
// name of its own option or flag.
var ErrNoNamespace = errors.New("required, so that servers which share a store never get each other's answers; name this server")

// Check returns the error that [New] would return for c, and needs no store.
func (c Config) Check() error {
	if strings.TrimSpace(c.Namespace) == "" {
		return ErrNoNamespace
	}
	for tool, arguments := range c.Steps {
		switch {
		case len(arguments) == 0 || slices.Contains(arguments, "") || slices.Contains(arguments, keyArgument):
			return fmt.Errorf("steps: %q needs the names of the arguments that make its step, other than %s", tool, keyArgument)
		case slices.Contains(c.ReadOnly, tool):
			return fmt.Errorf("steps: %q cannot both have a step and be read-only", tool)
		}
	}
	if c.MaxArgumentBytes < 0 {
		return errors.New("max argument bytes: must not be negative")
	}
	return cmp.Or(duration.Check("timeout", c.Timeout, api.MaxTTL), guard.Check(c.op()))
}

// op returns the settings that all calls share, as a once.Op. Detach and Grace keep a tool running
// when its client cancels or its lease cannot be renewed, since stopping it halfway would leave its
// key in doubt.
func (c Config) op() once.Op {
	op := once.Op{Namespace: c.Namespace, Lease: c.Lease, TTL: c.TTL, Wait: c.Wait, Settle: c.Settle, Grace: c.Timeout, Detach: true}
	if c.Reconcile != nil {
		op.Grace = guard.GraceBefore(c.Settle)
	}
	return op
}

// Guard guards the tools of one server.
type Guard struct {
	Config
	store  *api.Store
	worker *once.Worker // It is nil if there is no reconciler.

	unanswered sync.Map // This is a set of api.Token; see [Guard.Unanswered].

	receipts receipts
	started  time.Time
	// nextSweep is in nanoseconds since started, so that a step of the wall clock cannot move it.
	nextSweep       atomic.Int64
	adopted         atomic.Bool // adoptOpenCalls has succeeded.
	checkedSettings sync.Once
}

// New returns a guard that keeps its records in store.
func New(store *api.Store, c Config) (*Guard, error) {
	c.TTL = cmp.Or(c.TTL, api.DefaultTTL)
	c.Timeout = cmp.Or(c.Timeout, DefaultTimeout)
	c.MaxArgumentBytes = cmp.Or(c.MaxArgumentBytes, DefaultMaxArgumentBytes)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	g, err := &Guard{Config: c, store: store, started: time.Now()}, c.Check()
	if err == nil && c.Reconcile != nil {
		g.worker, err = g.newWorker()
	}
	return g, err
}

// Call is a call of a guarded tool, or of [StatusTool].
type Call struct {
	Tool      Tool
	Arguments jsontext.Value
	Scope     string // Names the caller. Keys and steps are private to a scope.
	Receipt   *Receipt
	Trace     tracing.Carrier // It is from the request's _meta.

	// A client sets these when it continues a call that asked for input.
	RequestState string
	HasResponses bool
}

// Run runs the tool with these arguments. An error leaves the key in doubt, unless it is wrapped
// with once.DidNotRun.
type Run func(ctx context.Context, arguments jsontext.Value) (Response, error)

// Response is what a tool answered.
type Response struct {
	// Result is a CallToolResult. [ProtocolError] makes one from a JSON-RPC error.
	Result jsonobject.Object

	// Verdict, if set, overrides the verdict in the result's _meta. It comes from a Go error or a
	// JSON-RPC error code.
	Verdict verdict.Verdict
}

// Reply is the guard's answer to a call.
type Reply struct {
	Result jsonobject.Object

	// Ran is true if the tool answered during this call. Result is then the tool's own, with only
	// text and _meta added.
	Ran bool

	// Advice is the text that was added to Result. If the tool answered with a JSON-RPC error, the
	// caller passes that error on in place of Result, and must append Advice to it.
	Advice string

	// Late is set if [Run] returned an error, such as a timeout, and left the key in doubt. If the
	// tool answers after all, pass the answer to Late to record it.
	Late func(Response)
}

// Do answers call, and calls run only if the tool must run. A tool that has started goes on running
// after ctx ends.
func (g *Guard) Do(ctx context.Context, call Call, run Run) Reply {
	x := &exchange{
		Guard: g, tool: call.Tool, receipt: call.Receipt,
		requestState: call.RequestState, continues: call.RequestState != "" || call.HasResponses,
	}
	ctx, span := tracing.StartRequest(call.Trace.Join(ctx), g.Namespace)
	defer span.End()
	span.Set(tracing.Tool, call.Tool.Name)
	reply := x.answer(ctx, call, run)
	if call.Tool.Name == StatusTool {
		return reply
	}
	outcome := guard.Outcome{Ran: x.ran, InDoubt: x.ran && x.leftInDoubt}
	if !x.ran {
		meta := reply.Result.Object("_meta")
		outcome.Replayed, outcome.Refusal = meta.True(MetaReplayed), meta.Text(metaRefused)
	}
	guard.Describe(span, outcome)
	if g.Observe != nil {
		g.Observe(outcome)
	}
	return reply
}

func (x *exchange) answer(ctx context.Context, call Call, run Run) Reply {
	if refusal := x.read(call); refusal != nil {
		return Reply{Result: refusal}
	}
	if call.Tool.Name == StatusTool {
		return Reply{Result: x.status(ctx)}
	}
	op, refusal := x.op()
	if refusal != nil {
		return Reply{Result: refusal}
	}
	x.fingerprint, x.note, x.identity = op.Fingerprint, op.Note, identityOf(x.prefix, op.Fingerprint)
	if x.continues {
		if err := x.resume(ctx, op); err != nil {
			return x.reply(ctx, once.Result[stored]{}, &once.Error{Code: once.Unavailable, Err: err})
		}
		op.Rerun = x.answers != nil
	}
	ctx = context.WithValue(ctx, grantkey.CommitNote{}, &x.copyNote)
	result, err := x.do(ctx, op, run)
	if x.reconciled(ctx, err) {
		result, err = x.do(ctx, op, run)
	}
	if op.Rerun && x.verdict == verdict.NotRun {
		// After a rerun, once.Do keeps the key in doubt despite NotRun, because an earlier run may
		// have acted. Here the earlier runs are rounds of the same call, and the tool's verdict
		// covers them all, so we release the key ourselves.
		releaseErr := x.settle(ctx, stored{}, once.DidNotRun(errToolFailed))
		if releaseErr == nil {
			err = &once.Error{Code: once.NotRun}
		} else {
			x.verdict = verdict.InDoubt
		}
	}
	return x.reply(ctx, result, err)
}

// reply turns what once.Do returned into the answer for the client.
func (x *exchange) reply(ctx context.Context, result once.Result[stored], err error) Reply {
	if x.verdict != waiting {
		guard.Log(x.Logger, x.tool.Name, err)
		x.leftInDoubt = guard.LeftInDoubt(err)
	}
	code := once.CodeOf(err)
	recorded := code == "" || code == once.Failed || code == once.NotKept
	if (recorded || x.copied) && !x.tool.harmlessToRepeat() {
		x.attachEntries(ctx, result.Key)
	}
	if x.copied {
		result.Key = x.earlier.key
	}
	key := strings.TrimPrefix(result.Key, x.prefix)
	switch {
	case x.response != nil:
		return x.firstReply(key, guard.Warning(err))
	case recorded, x.copied:
		return Reply{Result: x.replay(result.Value, key, code == once.Failed)}
	}
	failure, _ := errors.AsType[*once.Error](err)
	if x.grant.Token != 0 && failure.Record.Token == x.grant.Token && code == once.InDoubt {
		return Reply{Result: x.refusalFor(failure, key), Late: func(r Response) { x.late(context.WithoutCancel(ctx), r) }}
	}
	if asked := x.askAgain(ctx, failure.Record, key); asked != nil {
		return Reply{Result: asked}
	}
	return Reply{Result: x.refusalFor(failure, key)}
}

// exchange holds the state of one call while the guard answers it.
type exchange struct {
	*Guard
	tool      Tool
	receipt   *Receipt
	prefix    string            // The scope's prefix for keys and steps in the store.
	key       string            // The key as the model gave it, or empty if it gave none.
	arguments jsonobject.Object // All the arguments, including the key.

	fingerprint, note string // These go in the call's record.
	grant             once.Grant

	identity string   // Identical calls have the same identity; see [identityOf].
	entries  []entry  // The outbox entries to remove once the answer is delivered.
	earlier  *earlier // The identical call that this one last gave way to.
	copied   bool     // This call's answer is a copy of earlier's.
	copyNote string   // If so, this is the note of its commit.

	continues    bool // The call claims to bring input that the tool asked for.
	requestState string
	answers      *api.Record // The stored question, if this call has won the right to answer it.

	ran, leftInDoubt bool // The tool was called, and its key is in doubt for any reason but a question.

	response *Response // The tool's answer, or nil if it gave none during this call.
	verdict  verdict.Verdict
}
