// Package mcpwrap implements `onceward mcp`, which puts the MCP guard between a client and any
// server. [Run] and [RunRemote] serve one client on standard input and output, in front of a command
// or a streamable HTTP server. [Serve] serves any number of clients over HTTP.
//
// All three intercept two kinds of request, tools/list and the tools/call of a guarded tool, and send
// them to the server under ids of their own, so that a client cannot cancel such a call. They hold
// back the progress notifications that follow a cancellation. Every other message passes unchanged,
// so the client and the server negotiate their protocol revision and features directly.
package mcpwrap

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"

	"github.com/onceward/onceward/internal/guard"
	"github.com/onceward/onceward/internal/guard/mcpguard"
)

// maxInFlight limits the intercepted requests that a session handles at once. Further ones are
// refused.
const maxInFlight = 256

// backend is the server of a session.
type backend interface {
	// writeLine passes on a line of the client's. Any response goes to the client.
	writeLine(line []byte) error
	stop() error
}

// session is one client on standard input and output, and its server.
type session struct {
	link
	client *writer
	server backend

	deliveries sync.Map     // A set of *delivery: the answers that the client has yet to read.
	unread     func() int64 // Returns how many bytes of our output the client has not read.

	clientLeft atomic.Bool

	mu       sync.Mutex
	inFlight map[string]context.CancelFunc // The intercepted requests, by the client's id.
	closing  bool
	running  sync.WaitGroup
}

// Run starts cmd, and relays between it and the client on in and out. Once the
// client leaves or ctx ends, Run lets the guarded calls finish, and then stops the
// server. If the server ends first and fails, the error is an [*exec.ExitError].
func Run(ctx context.Context, guard *mcpguard.Guard, cmd *exec.Cmd, in io.Reader, out io.Writer) error {
	s := newSession(guard, in, out)
	process, err := startServer(cmd, guard.Timeout, s.fromServer)
	if err != nil {
		return err
	}
	s.server, s.ask = process, process.ask
	stopWatchdog, watchdogErr := startWatchdog(cmd.Process.Pid)
	if watchdogErr != nil { // A small container may have no shell.
		guard.Logger.Warn("onceward: the server will not be stopped if this process is killed", "error", watchdogErr)
	} else {
		defer stopWatchdog()
	}
	return s.run(ctx, in, process.failed, process.gone)
}

func newSession(g *mcpguard.Guard, in io.Reader, out io.Writer) *session {
	s := &session{unread: unreadCounter(in, out), inFlight: map[string]context.CancelFunc{}}
	s.interceptor, s.scope = newInterceptor(g), func() (string, error) { return guard.SingleTenant, nil }
	s.client = &writer{to: out, before: func() { s.noteReads(0) }}
	return s
}

// run serves the client until it leaves, ctx ends, a write to the server has failed or the server
// is gone.
func (s *session) run(ctx context.Context, in io.Reader, failed <-chan error, gone <-chan struct{}) (err error) {
	inputEnded := make(chan error, 1)
	go func() {
		err := readLines(in, s.fromClient)
		s.clientLeft.Store(true)
		inputEnded <- err
	}()
	select {
	case err = <-inputEnded:
		if err != nil {
			err = fmt.Errorf("from the client: %w", err)
		}
	case unwritten := <-failed:
		// Any other write error means that the server is exiting, and stop reports how.
		if errors.Is(unwritten, os.ErrDeadlineExceeded) {
			err = errors.New("the server has stopped reading its input")
		}
	case <-ctx.Done():
	case <-gone:
	}

	s.mu.Lock()
	s.closing = true
	s.mu.Unlock()
	s.running.Wait()
	defer s.close()
	return errors.Join(err, s.server.stop())
}
