package mcpwrap

import (
	"context"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/jsonobject"
	"github.com/onceward/onceward/internal/mcpguard"
)

// Errors of JSON-RPC.
const (
	codeParseError     = -32700
	codeInvalidRequest = -32600
	codeInternalError  = -32603
)

func (s *session) fromServer(line []byte, message jsonobject.Object) {
	if message.Text("method") == "notifications/tools/list_changed" {
		s.tools.forget()
	}
	_ = s.client.writeLine(line) // a client that has left closes our input too
}

// fromClient passes on nothing that it cannot read, since a laxer parser might
// find a call in it.
func (s *session) fromClient(line []byte) {
	message, err := jsonobject.Parse(line)
	switch method := message.Text("method"); {
	case err != nil:
		s.batch(line)
	case method == "tools/list":
		s.takeOver(message, s.list)
	case method == "tools/call":
		if tool, known := s.tools.get(message.Object("params").Text("name")); !known || !s.guard.Passes(tool) {
			s.takeOver(message, s.call)
			return
		}
		_ = s.server.writeLine(line)
	case method == "notifications/cancelled" && s.cancel(message.Object("params").Get("requestId")):
		// The server must not hear of it: it would finish the effect, and never answer.
	default:
		_ = s.server.writeLine(line) // a server that has gone ends the session
	}
}

// batch passes on an array of messages, as one old revision allows, unless it has
// one for the guard.
func (s *session) batch(line []byte) {
	var messages []jsontext.Value
	if json.Unmarshal(line, &messages, jsonobject.Lenient) != nil {
		s.respond(nil, failure(codeParseError, "a message must be a JSON object on one line"))
		return
	}
	if slices.ContainsFunc(messages, func(raw jsontext.Value) bool {
		message, _ := jsonobject.Parse(raw)
		return message.Text("method") == "tools/call" || message.Text("method") == "tools/list"
	}) {
		s.respond(nil, failure(codeInvalidRequest, "nothing in this batch was run: send tools/call and tools/list on their own"))
		return
	}
	_ = s.server.writeLine(line)
}

// takeOver answers request in the background, unless the client cancels it. If handle
// returns nil, the request goes to the server after all.
func (s *session) takeOver(request jsonobject.Object, handle func(context.Context, jsonobject.Object) jsonobject.Object) {
	if !request.Has("id") {
		return // a call that wants no answer is not in the protocol, and must not slip by
	}
	ctx, ok := s.admit(request.Get("id"))
	if !ok {
		const busy = "Nothing was run: the server is busy or stopping. Wait a little, then repeat the call with the same arguments and key."
		response := failure(codeInternalError, busy)
		if request.Text("method") == "tools/call" {
			response = success(request, mcpguard.Refusal(mcpguard.Overloaded, busy))
		}
		s.respond(request, response)
		return
	}
	go func() {
		defer s.running.Done()
		response := handle(ctx, request)
		if s.finish(ctx, request.Get("id")) {
			if response != nil {
				s.respond(request, response)
			} else {
				_ = s.server.writeLine(request.JSON())
			}
		}
	}()
}

func (s *session) admit(id jsontext.Value) (context.Context, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing || len(s.inFlight) == maxInFlight || s.inFlight[string(id)] != nil {
		return nil, false
	}
	ctx, cancel := context.WithCancel(context.Background())
	s.inFlight[string(id)] = cancel
	s.running.Add(1)
	return ctx, true
}

// finish reports whether the client still wants an answer.
func (s *session) finish(ctx context.Context, id jsontext.Value) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.inFlight[string(id)]()
	delete(s.inFlight, string(id))
	return ctx.Err() == nil
}

// cancel reports whether the request is one that was taken over.
func (s *session) cancel(id jsontext.Value) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	cancel, ok := s.inFlight[string(id)]
	if ok {
		cancel()
	}
	return ok
}

func (s *session) respond(request, response jsonobject.Object) {
	_ = s.client.writeLine(response.With("id", request.Get("id")).JSON())
}

func envelope() jsonobject.Object { return jsonobject.Object{}.With("jsonrpc", "2.0").With("id", nil) }

func failure(code int, message string) jsonobject.Object {
	return envelope().With("error", jsonobject.Object{}.With("code", code).With("message", "onceward: "+message))
}

// success labels result as the revision of request wants it. Those from 2026-07-28
// on name themselves in each request.
func success(request, result jsonobject.Object) jsonobject.Object {
	if request.Object("params").Object("_meta").Text("io.modelcontextprotocol/protocolVersion") >= "2026-07-28" && !result.Has("resultType") {
		resultType := "complete"
		if result.Has("taskId") {
			resultType = "task"
		}
		result = result.With("resultType", resultType)
	}
	return envelope().With("result", result)
}
