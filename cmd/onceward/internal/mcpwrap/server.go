package mcpwrap

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/onceward/onceward/cmd/onceward/internal/program"
	"github.com/onceward/onceward/internal/base/jsonobject"
)

// A server has inputGrace to exit after its input is closed, and then termGrace after SIGTERM. The
// sum must stay below the four seconds that clients give the wrapper before they kill it.
const (
	inputGrace = 2 * time.Second
	termGrace  = time.Second
)

// server is the wrapped process.
type server struct {
	*writer
	cmd           *exec.Cmd
	input, output *os.File

	idPrefix string
	lastID   atomic.Uint64
	waiting  sync.Map // Maps the id of each of our open requests to a chan jsonobject.Object.

	gone    chan struct{} // Closed when the server's output has ended.
	readErr error
}

// startServer starts cmd, and calls relay with each line of its output that is not a response to
// one of our own requests. A write to the server fails if it blocks for writeTimeout.
func startServer(cmd *exec.Cmd, writeTimeout time.Duration, relay func(line []byte, message jsonobject.Object)) (*server, error) {
	theirs, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd.Stdin = theirs
	// A launcher such as npx does not pass signals on, so the server gets its own process group,
	// which we can signal as a whole.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	// cmd.Wait would close the pipe of cmd.StdoutPipe when a launcher exits, though its child may
	// still be writing.
	output, theirOutput, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, input.Close())
	}
	defer theirOutput.Close()
	cmd.Stdout = theirOutput
	if err := program.Start(cmd); err != nil {
		return nil, errors.Join(err, input.Close(), output.Close())
	}
	s := &server{
		writer: &writer{to: input, failed: make(chan error, 1), before: func() { _ = input.SetWriteDeadline(time.Now().Add(writeTimeout)) }},
		cmd:    cmd, input: input, output: output, idPrefix: "onceward-" + rand.Text() + "-", gone: make(chan struct{}),
	}
	go func() {
		defer close(s.gone)
		s.readErr = readLines(output, func(line []byte) {
			message, _ := jsonobject.Parse(line)
			if id := message.Text("id"); !strings.HasPrefix(id, s.idPrefix) || message.Has("method") {
				relay(line, message)
			} else if answer, ok := s.waiting.LoadAndDelete(id); ok {
				answer.(chan jsonobject.Object) <- message
			}
		})
	}()
	return s, nil
}

// ask sends request once, under a new id, and returns the response.
func (s *server) ask(ctx context.Context, request jsonobject.Object) (jsonobject.Object, error) {
	id, answer := s.idPrefix+strconv.FormatUint(s.lastID.Add(1), 10), make(chan jsonobject.Object, 1)
	s.waiting.Store(id, answer)
	defer s.waiting.Delete(id)
	select {
	case <-s.gone:
		return nil, fmt.Errorf("%w: the server has ended", errNotSent)
	default:
	}
	if err := s.writeLine(request.With("id", id).JSON()); err != nil {
		return nil, err
	}
	select {
	case response := <-answer:
		return response, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("the server did not answer: %w", context.Cause(ctx))
	case <-s.gone:
	}
	select {
	case response := <-answer: // The server answered just before it ended.
		return response, nil
	default:
		return nil, errors.New("the server ended without an answer")
	}
}

// stop ends the server and its children as the protocol prescribes: it closes their input, then
// sends SIGTERM, and then SIGKILL. It returns the server's exit error, unless our signals caused
// that.
func (s *server) stop() error {
	_ = s.input.Close()
	exited := make(chan error, 1)
	go func() { exited <- s.cmd.Wait() }()
	signalled := false
	if !s.groupEnds(inputGrace) {
		// If the server has already exited, the signals reach only its children, and its exit
		// status still counts.
		signalled = len(exited) == 0
		_ = s.signal(syscall.SIGTERM)
		if !s.groupEnds(termGrace) {
			_ = s.signal(syscall.SIGKILL)
		}
	}
	// A child that has left the group may still hold the pipe open, so limit the wait for its end.
	_ = s.output.SetReadDeadline(time.Now().Add(termGrace))
	<-s.gone
	_ = s.output.Close()
	_ = s.cmd.Process.Kill() // The server itself may have left the group.

	exitErr := <-exited
	switch {
	case s.readErr != nil && !errors.Is(s.readErr, os.ErrDeadlineExceeded):
		return fmt.Errorf("from the server: %w", s.readErr)
	case signalled:
		return nil
	default:
		return exitErr
	}
}

func (s *server) signal(signal syscall.Signal) error { return syscall.Kill(-s.cmd.Process.Pid, signal) }

// groupEnds reports whether every process of the server's group is gone within limit.
func (s *server) groupEnds(limit time.Duration) bool {
	return poll(limit, func() bool { return s.signal(0) != nil })
}
