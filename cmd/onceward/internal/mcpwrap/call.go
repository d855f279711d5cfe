package mcpwrap

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/cmd/onceward/internal/mcphttp"
	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/base/tracing"
	"github.com/onceward/onceward/internal/guard/mcpguard"
	"github.com/onceward/onceward/internal/guard/verdict"
)

// These members of a guarded call's _meta pass the grant to the server.
const (
	metaToken         = "onceward/token"
	metaDownstreamKey = "onceward/downstream-key"
)

// maxOverdue limits how many timed-out calls we keep waiting for. The answer to any further one is
// dropped, and its key stays in doubt.
const maxOverdue = 1024

// call answers the client's tools/call, or returns nil if the tool is not guarded.
func (l *link) call(ctx context.Context, request jsonobject.Object, receipt *mcpguard.Receipt) jsonobject.Object {
	tool, failed := l.find(ctx, request)
	params := request.Object("params")
	switch {
	case failed != nil:
		return failed
	case l.guard.Passes(tool):
		return nil
	case params.Has("task"):
		return failure(codeMethodNotFound, "nothing was run: this tool cannot be called as a task, so call it without one")
	}
	scope, err := l.scope()
	if err != nil {
		return success(request, mcpguard.Refusal(mcpguard.ScopeMissing, "Nothing was run, because the caller is unknown: %v. Tell the user.", err))
	}
	f := &forwarding{link: l, tool: tool, request: request, client: ctx}
	reply := l.guard.Do(ctx, mcpguard.Call{
		Tool: tool, Arguments: params.Get("arguments"), Scope: scope, Receipt: receipt, Trace: mcphttp.TraceOf(request),
		RequestState: params.Text("requestState"), HasResponses: len(params.Object("inputResponses")) > 0,
	}, f.run)
	if f.overdue {
		f.awaitLate(reply.Late)
	} else if f.rejection != nil {
		return failureOf(f.rejection)
	}
	if !reply.Ran || !f.message.Has("error") {
		return success(request, reply.Result)
	}
	if reply.Advice != "" {
		return f.message.With("error", f.message.Object("error").With("message", errorText(f.message)+"\n"+reply.Advice))
	}
	return f.message
}

// forwarding is a guarded call on its way to the server and back.
type forwarding struct {
	*link
	tool    mcpguard.Tool
	request jsonobject.Object
	client  context.Context // Ends when the client is no longer waiting.

	overdue       bool // True if run returned before the server had answered.
	stopListening context.CancelFunc

	// The fields after done may be read once it is closed.
	done      chan struct{}
	rejection *mcphttp.Rejection // Set if a remote server turned the call away without running it.
	message   jsonobject.Object  // The server's last response to this call.
	response  mcpguard.Response
	err       error
}

// run is the [mcpguard.Run] that sends the call to the server. It returns when ctx ends, but the
// server is never told to stop, so a goroutine goes on waiting for the answer.
func (f *forwarding) run(ctx context.Context, arguments jsontext.Value) (mcpguard.Response, error) {
	grant, _ := once.GrantFrom(ctx)
	params := f.request.Object("params")
	meta := params.Object("_meta").With(metaToken, grant.Token).With(metaDownstreamKey, grant.DownstreamKey())
	if trace := tracing.Outgoing(ctx); trace.Parent != "" {
		meta = meta.With(tracing.ParentName, trace.Parent).Without(tracing.StateName)
		if trace.State != "" {
			meta = meta.With(tracing.StateName, trace.State)
		}
	}
	params = params.With("arguments", arguments).With("_meta", meta)

	var listening context.Context
	listening, f.stopListening = context.WithCancel(f.listening)
	f.done = make(chan struct{})
	answered := f.guard.Unanswered(grant.Token)
	go func() {
		defer close(f.done)
		defer answered()
		defer f.stopListening()
		defer f.progress.Follow(f.client, progressTokenOf(f.request))()
		f.response, f.err = f.roundTrip(listening, params)
	}()
	select {
	case <-f.done:
		return f.response, f.err
	case <-ctx.Done():
		f.overdue = true
		return mcpguard.Response{}, fmt.Errorf("the server did not answer: %w", context.Cause(ctx))
	}
}

// roundTrip sends the call, and returns its final answer.
func (f *forwarding) roundTrip(ctx context.Context, params jsonobject.Object) (_ mcpguard.Response, err error) {
	questions := f.questions.Load()
	for _, attempt := range taskAttempts(f.tool, params) {
		f.message, err = f.ask(ctx, f.request.With("params", attempt))
		if errors.Is(err, errNotSent) || errors.Is(err, mcphttp.ErrNotRun) {
			f.rejection, _ = errors.AsType[*mcphttp.Rejection](err)
			return mcpguard.Response{}, once.DidNotRun(err)
		} else if err != nil {
			return mcpguard.Response{}, err
		}
		if !demandsTasks(f.message) {
			break
		}
	}
	if id := mcpguard.TaskID(f.message.Object("result")); id != "" {
		f.message, err = f.followTask(ctx, id, f.message.Object("result"))
		if err != nil {
			return mcpguard.Response{}, err
		}
		// The task had started, so no error code can prove that nothing ran.
		if f.message.Has("error") {
			return mcpguard.Response{Result: mcpguard.Failure(errorText(f.message))}, nil
		}
	}
	switch result := f.message.Object("result"); {
	case mcpguard.TurnsAway(errorCode(f.message)) && f.questions.Load() != questions:
		// The server asked the client a question during this call, and the protocol does not say
		// which call it was for. If it was for this one, the error rejects only the last round, and
		// an earlier round may have acted.
		return mcpguard.Response{Result: mcpguard.Failure(errorText(f.message)), Verdict: verdict.InDoubt}, nil
	case f.message.Has("error"):
		return mcpguard.ProtocolError(errorCode(f.message), errorText(f.message)), nil
	case result != nil:
		return mcpguard.Response{Result: result}, nil
	}
	return mcpguard.Response{}, errors.New("the server's response has neither a result nor an error")
}

// awaitLate waits in the background for the answer to a call that timed out, and passes it to
// record. If record is nil, it just stops listening.
func (f *forwarding) awaitLate(record func(mcpguard.Response)) {
	overdue := f.overdueCalls.Add(1)
	if overdue > maxOverdue || record == nil {
		f.stopListening()
	}
	f.lateAnswers.Go(func() {
		defer f.overdueCalls.Add(-1)
		<-f.done
		if f.err == nil && record != nil {
			record(f.response)
		}
	})
}
