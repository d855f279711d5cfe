package mcpwrap

import (
	"context"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/guard/mcpguard"
)

// fromServer relays a line from the server to the client.
func (s *session) fromServer(line []byte, message jsonobject.Object) {
	if line != nil && s.observe(message) {
		// The error can be ignored: a client that has left also closes our input, which ends the
		// session.
		_ = s.client.writeLine(line)
	}
}

// fromClient routes a line from the client. It never forwards a line that it cannot parse, because
// a more lenient parser in the server might find an unguarded call in it.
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
		_ = s.server.writeLine(line) // Run notices if the server has failed.
	}
}

// passes reports whether a tool is known, without asking the server, to be unguarded.
func (s *session) passes(name string) bool {
	listed := s.tools.lookup(name)
	return !s.remote && listed != nil && s.guard.Passes(listed.get(name))
}

// batch handles a line that is not a JSON object. It forwards an array of messages, which one old
// revision allows, unless the array holds a request that we would have to intercept.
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

// intercept handles request in a new goroutine, and sends the response unless the client has
// cancelled. If handle returns nil, the request is forwarded to the server unchanged.
func (s *session) intercept(request jsonobject.Object, handle func(context.Context, jsonobject.Object, *mcpguard.Receipt) jsonobject.Object) {
	if !request.Has("id") {
		// MCP does not allow these requests without an id. Drop it, so that it cannot bypass the
		// guard.
		return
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

// admit registers a request as in flight, and returns a context that ends if the client cancels it.
// It fails if the session is closing or full, or if the id is in use.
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

// finish unregisters a request, and reports whether the client still wants its answer.
func (s *session) finish(ctx context.Context, id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.inFlight[id]()
	delete(s.inFlight, id)
	return ctx.Err() == nil
}

// cancel handles a cancellation, and reports whether it is for an intercepted request that is still
// in flight.
func (s *session) cancel(notification jsonobject.Object) bool {
	id := mcpguard.NameOf(notification.Object("params").Get("requestId"))
	s.mu.Lock()
	cancel, inFlight := s.inFlight[id]
	if inFlight {
		cancel()
	}
	s.mu.Unlock()
	// The answer may already have been sent. Cancelled then blocks until the store knows that it
	// was lost, so the client's next line cannot overtake that write.
	if !inFlight {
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
