package mcpwrap

import (
	"context"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/guard/jsonobject"
	"github.com/onceward/onceward/internal/guard/mcpguard"
)

func (s *session) fromServer(line []byte, message jsonobject.Object) {
	switch message.Text("method") {
	case "notifications/tools/list_changed":
		s.tools.invalidate()
	case "elicitation/create", "sampling/createMessage", "roots/list":
		s.questions.Add(1)
	case "notifications/progress":
		if s.progress.Silenced(mcpguard.NameOf(message.Object("params").Get("progressToken"))) {
			return
		}
	}
	_ = s.client.writeLine(line) // a client that has left closes our input too
}

// fromClient passes on nothing that it cannot read, since a laxer parser might
// find a call in it.
func (s *session) fromClient(line []byte) {
	message, err := jsonobject.Parse(line)
	s.progress.Reuse(progressTokenOf(message))
	switch method := message.Text("method"); {
	case err != nil:
		s.batch(line)
	case method == "tools/list":
		s.tools.invalidate()
		s.intercept(message, s.list)
	case method == "tools/call" && !s.passes(message.Object("params").Text("name")):
		s.intercept(message, s.call)
	case method == "notifications/cancelled":
		// The server must not hear that an intercepted call was cancelled. It might finish the
		// effect and never answer, which would leave the key in doubt.
		intercepted := s.cancel(message)
		if !intercepted {
			_ = s.server.writeLine(line)
		}
	default:
		_ = s.server.writeLine(line) // a server that has gone ends the session
	}
}

// passes reports whether a tool is known, without asking the server, to be unguarded.
func (s *session) passes(name string) bool {
	listed := s.tools.lookup(name)
	return listed != nil && s.guard.Passes(listed.get(name))
}

// batch passes on an array of messages, as one old revision allows, unless it has
// one for the guard.
func (s *session) batch(line []byte) {
	var messages []jsontext.Value
	if json.Unmarshal(line, &messages, jsonobject.Lenient) != nil {
		_ = s.respond(nil, failure(codeParseError, "a message must be a JSON object on one line"))
		return
	}
	for _, raw := range messages {
		message, _ := jsonobject.Parse(raw)
		switch message.Text("method") {
		case "notifications/cancelled":
			s.cancel(message)
		case "tools/call", "tools/list":
			_ = s.respond(nil, failure(codeInvalidRequest, "nothing in this batch was run: send tools/call and tools/list on their own"))
			return
		}
	}
	_ = s.server.writeLine(line)
}

// intercept answers request in the background, unless the client cancels it. If handle
// returns nil, the request goes to the server after all.
func (s *session) intercept(request jsonobject.Object, handle func(context.Context, jsonobject.Object, *mcpguard.Receipt) jsonobject.Object) {
	if !request.Has("id") {
		return // a call that wants no answer is not in the protocol, and must not slip by
	}
	id := mcpguard.NameOf(request.Get("id"))
	ctx, ok := s.admit(id)
	if !ok {
		const busy = "Nothing was run: the server is busy or stopping. Wait a little, then repeat the call with the same arguments and key."
		response := failure(codeInternalError, busy)
		if request.Text("method") == "tools/call" {
			response = success(request, mcpguard.Refusal(mcpguard.Overloaded, busy))
		}
		_ = s.respond(request, response)
		return
	}
	s.noteReads(writeLag)
	receipt := s.guard.Receive(id)
	go func() {
		defer s.running.Done()
		response := handle(ctx, request, receipt)
		wanted := s.finish(ctx, id)
		switch {
		case !wanted:
		case response == nil:
			_ = s.server.writeLine(request.JSON())
		default:
			s.deliver(request, response, receipt)
		}
	}()
}

func (s *session) admit(id string) (context.Context, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing || len(s.inFlight) == maxInFlight || s.inFlight[id] != nil {
		return nil, false
	}
	ctx, cancel := context.WithCancel(context.Background())
	s.inFlight[id] = cancel
	s.running.Add(1)
	return ctx, true
}

// finish reports whether the client still wants an answer.
func (s *session) finish(ctx context.Context, id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.inFlight[id]()
	delete(s.inFlight, id)
	return ctx.Err() == nil
}

// cancel acts on a cancellation, and reports whether its request is one that was
// taken over and is still being answered.
func (s *session) cancel(notification jsonobject.Object) bool {
	id := mcpguard.NameOf(notification.Object("params").Get("requestId"))
	s.mu.Lock()
	cancel, inFlight := s.inFlight[id]
	if inFlight {
		cancel()
	}
	s.mu.Unlock()
	if !inFlight { // It may have crossed its answer. The client's next line waits until the store knows.
		s.guard.Cancelled(id)
	}
	return inFlight
}

func (s *session) respond(request, response jsonobject.Object) error {
	return s.client.writeLine(responseLine(request, response))
}

func responseLine(request, response jsonobject.Object) []byte {
	return response.With("id", request.Get("id")).JSON()
}
