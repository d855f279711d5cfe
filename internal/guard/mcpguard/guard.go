// Package mcpguard runs MCP tool calls once. It works on their JSON, so that the
// middleware for the Go SDK and the wrapper for any server share it.
//
// A call runs once for each key. It also does not run while an identical call under
// another key is running, is in doubt, or has an answer that the client has not had.
//
// A model reads only text, and clients check structuredContent against a closed
// schema. So all that the guard has to say is text, or in _meta, and a refusal is
// an error with no structuredContent.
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
	"github.com/onceward/onceward/internal/guard"
	"github.com/onceward/onceward/internal/guard/jsonobject"
	"github.com/onceward/onceward/internal/guard/verdict"
)

// The names that clients, models and servers see.
const (
	keyArgument = "idempotency_key"
	StatusTool  = "onceward_status"

	// In the _meta of a result.
	metaKey      = "onceward/key"
	MetaReplayed = "onceward/replayed"
	metaRefused  = "onceward/refused"
	metaWarning  = "onceward/warning"
	metaVerdict  = "onceward/verdict" // set by a tool
)

// SessionlessRevision is the first revision of MCP in which each request names its
// revision, and in which the client, not the server, drives the rounds of a call that
// asks for input. Revisions are dates, so they compare as text.
const SessionlessRevision = "2026-07-28"

// Defaults and limits.
const (
	DefaultTimeout          = 5 * time.Minute
	DefaultMaxArgumentBytes = 1 << 20
	maxKeyBytes             = 255
	MaxPages                = 1000 // of a server's tools
)

// Config is package oncemcp's Options, as far as they do not depend on the SDK.
type Config struct {
	Namespace                 string
	Steps                     map[string][]string
	ReadOnly, CleanErrors     []string
	Lease, TTL, Wait, Timeout time.Duration
	MaxArgumentBytes          int
	Logger                    *slog.Logger
}

// ErrNoNamespace is the fault of a [Config] without a namespace.
var ErrNoNamespace = errors.New("required, so that servers which share a store never get each other's answers; name this server")

// Check returns the fault that [New] would find in c.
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

func (c Config) op() once.Op {
	return once.Op{Namespace: c.Namespace, Lease: c.Lease, TTL: c.TTL, Wait: c.Wait, Grace: c.Timeout, Detach: true}
}

// Guard guards the tools of one server.
type Guard struct {
	Config
	store *api.Store

	receipts        receipts
	started         time.Time
	nextSweep       atomic.Int64 // in nanoseconds since started, so that no step of the wall clock moves it
	adopted         atomic.Bool  // see [Guard.adoptOpenCalls]
	checkedSettings sync.Once
}

// New returns a guard that keeps its records in store.
func New(store *api.Store, c Config) (*Guard, error) {
	c.TTL = cmp.Or(c.TTL, api.DefaultTTL)
	c.Timeout = cmp.Or(c.Timeout, DefaultTimeout)
	c.MaxArgumentBytes = cmp.Or(c.MaxArgumentBytes, DefaultMaxArgumentBytes)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return &Guard{Config: c, store: store, started: time.Now()}, c.Check()
}

// Call is a call of a tool that the guard does not pass, or of [StatusTool].
type Call struct {
	Tool      Tool
	Arguments jsontext.Value
	Scope     string // as for guard.Prefix
	Receipt   *Receipt

	// These are how a client continues a call that asked for input.
	RequestState string
	HasResponses bool
}

// Run runs the tool with these arguments. An error leaves the key in doubt, unless
// it is marked with once.DidNotRun.
type Run func(ctx context.Context, arguments jsontext.Value) (Response, error)

// Response is what a tool answered.
type Response struct {
	// Result is a CallToolResult. For an error of the protocol, see [ProtocolError].
	Result jsonobject.Object

	// Verdict, if set, is what the tool has said of its failure by other means
	// than [metaVerdict].
	Verdict verdict.Verdict
}

// Reply is the answer to a call.
type Reply struct {
	Result jsonobject.Object

	// Ran says that Result is this call's [Response], with no more than text and
	// _meta added.
	Ran bool

	// Advice is the text that was added. An error of the protocol needs it too.
	Advice string

	// Late, if set, takes the tool's answer should it still come. It is set when
	// [Run] gave up on the tool.
	Late func(Response)
}

// Do answers call. The work outlives ctx.
func (g *Guard) Do(ctx context.Context, call Call, run Run) Reply {
	x := &exchange{
		Guard: g, tool: call.Tool, receipt: call.Receipt,
		requestState: call.RequestState, continues: call.RequestState != "" || call.HasResponses,
	}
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
	result, err := x.do(ctx, op, run)
	if op.Rerun && x.verdict == verdict.NotRun {
		// once.Do does not take a rerun's word for the runs before it. Here they are
		// the rounds of one call, and the tool speaks for them all.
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
		return Reply{Result: x.refusalFor(failure, key), Late: x.late}
	}
	if asked := x.askAgain(ctx, failure.Record, key); asked != nil {
		return Reply{Result: asked}
	}
	return Reply{Result: x.refusalFor(failure, key)}
}

// exchange is one call, and what came of it.
type exchange struct {
	*Guard
	tool      Tool
	receipt   *Receipt
	prefix    string
	key       string            // as the model knows it; empty if it gave none
	arguments jsonobject.Object // with the key

	fingerprint, note string // of its record
	grant             once.Grant

	identity string   // is shared with identical calls
	entries  []entry  // of the outbox, which go when the answer is delivered
	earlier  *earlier // the identical call that it last gave way to
	copied   bool     // its answer is that call's

	continues    bool // it says that it brings input which the tool asked for
	requestState string
	answers      *api.Record // the stored question, if this call has won the right to answer it

	response *Response // if the tool answered in this call
	verdict  verdict.Verdict
}
