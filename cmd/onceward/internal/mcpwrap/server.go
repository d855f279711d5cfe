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
	"github.com/onceward/onceward/internal/guard/jsonobject"
)

// A server gets inputGrace to end after its input has, and then termGrace after
// SIGTERM. Clients give the wrapper four seconds in all before they kill it.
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
	waiting  sync.Map // a chan jsonobject.Object for each id of ours

	gone    chan struct{} // closed when its output has ended
	readErr error
}

// startServer gives relay each line that does not answer a request of ours. A
// server that takes nothing in for as long as writeTimeout has failed.
func startServer(cmd *exec.Cmd, writeTimeout time.Duration, relay func(line []byte, message jsonobject.Object)) (*server, error) {
	theirs, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd.Stdin = theirs
	// A launcher such as npx passes no signal on, so the server gets a group to signal.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	output, theirOutput, err := os.Pipe() // That of cmd.StdoutPipe would close when the launcher ends.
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
	case response := <-answer: // its last words
		return response, nil
	default:
		return nil, errors.New("the server ended without an answer")
	}
}

// stop ends the server and its children as the protocol says: by closing their input,
// and then by signals.
func (s *server) stop() error {
	_ = s.input.Close()
	exited := make(chan error, 1)
	go func() { exited <- s.cmd.Wait() }()
	signalled := false
	if !s.groupEnds(inputGrace) {
		signalled = len(exited) == 0 // Otherwise only children are left, and the status is its own.
		_ = s.signal(syscall.SIGTERM)
		if !s.groupEnds(termGrace) {
			_ = s.signal(syscall.SIGKILL)
		}
	}
	_ = s.output.SetReadDeadline(time.Now().Add(termGrace)) // A child that has left the group may hold it open.
	<-s.gone
	_ = s.output.Close()
	_ = s.cmd.Process.Kill() // in case the server itself has left the group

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
