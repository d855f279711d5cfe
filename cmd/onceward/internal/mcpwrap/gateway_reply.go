package mcpwrap

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/cmd/onceward/internal/mcphttp"
	"github.com/onceward/onceward/internal/base/jsonobject"
)

// writeTimeout is how long a client may take to accept one write. A client that has stopped reading
// must not keep us from reading the tool's answer.
const writeTimeout = 30 * time.Second

// reply is the HTTP response to an intercepted request. It is plain JSON unless the server sends
// something before its answer, which begins a stream. The events of that stream have no ids: a client
// that resumed it would get the server's own answer, which is addressed to the guard.
//
// It is safe for concurrent use, and ignores whatever comes after its end, because an overdue call
// outlives its request.
type reply struct {
	mu               sync.Mutex
	w                http.ResponseWriter
	streaming, ended bool
	status           int // The status of the server's last response.
	rejection        *mcphttp.Rejection
}

// adopt takes from a response of the server's the headers that a browser or a session needs in ours.
func (r *reply) adopt(answer mcphttp.Answer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.streaming || r.ended {
		return
	}
	r.status = answer.Status
	for name, lines := range answer.Header {
		if strings.HasPrefix(name, "Access-Control-") || name == "Vary" || name == "Set-Cookie" || name == mcphttp.SessionHeader {
			r.w.Header()[name] = lines
		}
	}
}

// rejectWith makes finish pass on the server's rejection, such as an authorization challenge.
func (r *reply) rejectWith(rejection *mcphttp.Rejection) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rejection = rejection
}

func (r *reply) begun() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.streaming
}

// send writes a message as an event, or a keep-alive if it is nil.
func (r *reply) send(message []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.ended {
		_ = r.writeEvent(message) // After a failure every later write fails too.
	}
}

func (r *reply) writeEvent(message []byte) error {
	if !r.streaming {
		r.streaming = true
		maps.Copy(r.w.Header(), http.Header{"Content-Type": {"text/event-stream"}, "Cache-Control": {"no-store"}, "X-Accel-Buffering": {"no"}})
	}
	event := []byte(":\n\n")
	if message != nil {
		event = slices.Concat([]byte("event: message\ndata: "), mcphttp.OneLine(message), []byte("\n\n"))
	}
	_, err := flusher{r.w}.Write(event)
	return err
}

// abandon ends the reply with no response, for a client that no longer wants one.
func (r *reply) abandon() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ended = true
	_ = r.writeEvent(nil)
}

// finish ends the reply with the response to request.
func (r *reply) finish(request, response jsonobject.Object) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ended = true
	switch rejection := r.rejection; {
	case r.streaming:
		return r.writeEvent(responseLine(request, response))
	case rejection != nil:
		body := rejection.Body
		if rejection.Message.Has("jsonrpc") && rejection.Message.Has("id") {
			body = responseLine(request, rejection.Message)
		}
		maps.Copy(r.w.Header(), endToEnd(rejection.Header))
		return writeBody(r.w, rejection.Status, body)
	case !response.Has("error") || r.status == 0:
		r.status = http.StatusOK
	}
	r.w.Header().Set("Content-Type", "application/json")
	return writeBody(r.w, r.status, responseLine(request, response))
}

// refuse answers with an HTTP error. request is nil if it could not be read.
func refuse(w http.ResponseWriter, status int, request, response jsonobject.Object) {
	w.Header().Set("Content-Type", "application/json")
	_ = writeBody(w, status, responseLine(request, response))
}

func writeBody(w http.ResponseWriter, status int, body []byte) error {
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, err := flusher{w}.Write(body)
	return err
}

// flusher sends each write to the client at once, within writeTimeout.
type flusher struct{ w http.ResponseWriter }

func (f flusher) Write(data []byte) (int, error) {
	control := http.NewResponseController(f.w)
	_ = control.SetWriteDeadline(time.Now().Add(writeTimeout))
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	n, err := f.w.Write(data)
	if err != nil {
		return n, err
	}
	return n, control.Flush()
}
