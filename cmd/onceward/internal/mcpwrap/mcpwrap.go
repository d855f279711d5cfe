// Package mcpwrap implements `onceward mcp`, which puts the MCP guard between a client and any
// server that speaks MCP on standard input and output.
//
// It intercepts two kinds of request, tools/list and the tools/call of a guarded tool, and sends
// them to the server under ids of its own. It holds back the cancellation of such a call, and the
// progress notifications that follow a cancellation. Every other message passes unchanged, so the
// client and the server negotiate their protocol revision and features directly.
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

	"github.com/onceward/onceward/internal/guard/mcpguard"
)

// maxInFlight limits the intercepted requests that a session handles at once. Further ones are
// refused.
const maxInFlight = 256

// session is one client and its server.
type session struct {
	guard  *mcpguard.Guard
	client *writer
	server *server
	tools  catalog

	deliveries sync.Map     // A set of *delivery: the answers that the client has yet to read.
	unread     func() int64 // Returns how many bytes of our output the client has not read.

	progress     mcpguard.Progress
	clientLeft   atomic.Bool
	questions    atomic.Int64   // Counts the server's requests for input.
	overdueCalls atomic.Int64   // Counts the calls that have timed out and may still be answered.
	lateAnswers  sync.WaitGroup // Tracks the goroutines that wait for those answers.

	mu       sync.Mutex
	inFlight map[string]context.CancelFunc // The intercepted requests, by the client's id.
	closing  bool
	running  sync.WaitGroup
}

// Run starts cmd, and relays between it and the client on in and out. Once the
// client leaves or ctx ends, Run lets the guarded calls finish, and then stops the
// server. If the server ends first and fails, the error is an [*exec.ExitError].
func Run(ctx context.Context, guard *mcpguard.Guard, cmd *exec.Cmd, in io.Reader, out io.Writer) error {
	s := &session{guard: guard, unread: unreadCounter(in, out), inFlight: map[string]context.CancelFunc{}}
	s.client = &writer{to: out, before: func() { s.noteReads(0) }}
	var err error
	s.server, err = startServer(cmd, guard.Timeout, s.fromServer)
	if err != nil {
		return err
	}
	stopWatchdog, watchdogErr := startWatchdog(cmd.Process.Pid)
	if watchdogErr != nil { // A small container may have no shell.
		guard.Logger.Warn("onceward: the server will not be stopped if this process is killed", "error", watchdogErr)
	} else {
		defer stopWatchdog()
	}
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
	case unwritten := <-s.server.failed:
		// Any other write error means that the server is exiting, and stop reports how.
		if errors.Is(unwritten, os.ErrDeadlineExceeded) {
			err = errors.New("the server has stopped reading its input")
		}
	case <-ctx.Done():
	case <-s.server.gone:
	}

	s.mu.Lock()
	s.closing = true
	s.mu.Unlock()
	s.running.Wait()
	defer s.lateAnswers.Wait()
	return errors.Join(err, s.server.stop())
}
