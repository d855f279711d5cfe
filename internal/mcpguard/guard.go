// Package mcpguard runs MCP tool calls once. It works on their JSON, so that the
// middleware for the Go SDK and the wrapper for any server share it.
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
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/guarding"
	"github.com/onceward/onceward/internal/jsonobject"
)

// The names that clients, models and servers see.
const (
	KeyArgument = "idempotency_key"
	StatusTool  = "onceward_status"

	// In the _meta of a result.
	MetaKey      = "onceward/key"
	MetaReplayed = "onceward/replayed"
	MetaRefused  = "onceward/refused"
	MetaWarning  = "onceward/warning"
	MetaVerdict  = "onceward/verdict" // set by a tool
)

// Defaults and limits.
const (
	DefaultNamespace        = "mcp"
	DefaultTimeout          = 5 * time.Minute
	DefaultMaxArgumentBytes = 1 << 20
	MaxKeyBytes             = 255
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

// Check returns the fault that [New] would find in c.
func (c Config) Check() error {
	for tool, arguments := range c.Steps {
		switch {
		case len(arguments) == 0 || slices.Contains(arguments, "") || slices.Contains(arguments, KeyArgument):
			return fmt.Errorf("steps: %q needs the names of the arguments that make its step, other than %s", tool, KeyArgument)
		case slices.Contains(c.ReadOnly, tool):
			return fmt.Errorf("steps: %q cannot both have a step and be read-only", tool)
		}
	}
	if c.MaxArgumentBytes < 0 {
		return errors.New("max argument bytes: must not be negative")
	}
	return guarding.Check(c.op())
}

func (c Config) op() once.Op {
	return once.Op{Namespace: c.Namespace, Lease: c.Lease, TTL: c.TTL, Wait: c.Wait, Timeout: c.Timeout, Detach: true}
}

// Guard guards the tools of one server.
type Guard struct {
	Config
	store *api.Store
}

// New returns a guard that keeps its records in store.
func New(store *api.Store, c Config) (*Guard, error) {
	c.Namespace = cmp.Or(c.Namespace, DefaultNamespace)
	c.TTL = cmp.Or(c.TTL, api.DefaultTTL)
	c.Timeout = cmp.Or(c.Timeout, DefaultTimeout)
	c.MaxArgumentBytes = cmp.Or(c.MaxArgumentBytes, DefaultMaxArgumentBytes)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return &Guard{c, store}, c.Check()
}

// Call is a call of a tool that the guard does not pass, or of [StatusTool].
type Call struct {
	Tool      Tool
	Arguments jsontext.Value
	Scope     string // as for guarding.Prefix
}

// Run runs the tool with these arguments. An error leaves the key in doubt, unless
// it is marked with once.DidNotRun.
type Run func(ctx context.Context, arguments jsontext.Value) (Response, error)

// Response is what a tool answered.
type Response struct {
	// Result is a CallToolResult. For an error of the protocol, see [ProtocolError].
	Result jsonobject.Object

	// Verdict, if set, is what the tool has said of its failure by other means
	// than [MetaVerdict].
	Verdict Verdict
}

// Reply is the answer to a call.
type Reply struct {
	Result jsonobject.Object

	// Ran says that Result is this call's [Response], with no more than text and
	// _meta added.
	Ran bool

	// Advice is the text that was added. An error of the protocol needs it too.
	Advice string
}

// Do answers call. The work outlives ctx.
func (g *Guard) Do(ctx context.Context, call Call, run Run) Reply {
	x := &exchange{Guard: g, tool: call.Tool}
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
	result, err := once.Do(ctx, g.store, op, func(ctx context.Context) (stored, error) { return x.run(ctx, run) })
	guarding.Log(g.Logger, call.Tool.Name, err)
	key := strings.TrimPrefix(result.Key, x.prefix)

	switch code := once.CodeOf(err); {
	case x.response != nil:
		return x.firstReply(key, guarding.Warning(err))
	case code == "", code == once.Failed, code == once.NotKept:
		return Reply{Result: x.replay(result.Value, key, code == once.Failed)}
	}
	failure, _ := errors.AsType[*once.Error](err)
	return Reply{Result: x.refusalFor(failure, key)}
}

// exchange is one call, and what came of it.
type exchange struct {
	*Guard
	tool      Tool
	prefix    string
	key       string            // as the model knows it; empty if it gave none
	arguments jsonobject.Object // with the key

	response *Response // if the tool answered in this call
	verdict  Verdict
}
