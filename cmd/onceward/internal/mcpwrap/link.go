package mcpwrap

import (
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"

	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/guard/mcpguard"
)

// interceptor holds what the intercepted requests of all clients share.
type interceptor struct {
	guard *mcpguard.Guard

	listening    context.Context // Ends when we no longer wait for the server's answers.
	stopAll      context.CancelFunc
	overdueCalls atomic.Int64   // Counts the calls that have timed out and may still be answered.
	lateAnswers  sync.WaitGroup // Tracks the goroutines that wait for those answers.
}

func newInterceptor(guard *mcpguard.Guard) *interceptor {
	i := &interceptor{guard: guard}
	i.listening, i.stopAll = context.WithCancel(context.Background())
	return i
}

// close gives up on the overdue calls, and returns once any answers to them are recorded.
func (i *interceptor) close() {
	i.stopAll()
	i.lateAnswers.Wait()
}

// link is a client's way to the server, whatever the transports. Its methods list and call answer
// the intercepted requests. On stdio it lasts for the session, and over HTTP for one request.
type link struct {
	*interceptor

	// ask sends a request once, under a new id, and returns the response.
	ask    func(context.Context, jsonobject.Object) (jsonobject.Object, error)
	scope  func() (string, error)
	remote bool // The server is reached over HTTP.

	tools     catalog
	progress  mcpguard.Progress
	questions atomic.Int64 // Counts the server's requests for input.
}

// observe notes what the guard needs to know of a message from the server, and reports whether the
// client should get it.
func (l *link) observe(message jsonobject.Object) bool {
	switch message.Text("method") {
	case "notifications/tools/list_changed":
		l.tools.invalidate()
	case "elicitation/create", "sampling/createMessage", "roots/list":
		l.questions.Add(1)
	case "notifications/progress":
		return !l.progress.Silenced(mcpguard.NameOf(message.Object("params").Get("progressToken")))
	}
	return true
}

// withNewID returns request with an id that no client can guess, and so none can cancel.
func withNewID(request jsonobject.Object) jsonobject.Object {
	return request.With("id", "onceward-"+rand.Text())
}
