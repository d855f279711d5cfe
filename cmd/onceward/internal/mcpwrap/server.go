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

	"github.com/onceward/onceward/internal/jsonobject"
)

// stopGrace is how long a server gets after the end of its input, and again after
// SIGTERM.
const stopGrace = 2 * time.Second

// server is the wrapped process.
type server struct {
	*writer
	cmd   *exec.Cmd
	input *os.File

	idPrefix string
	lastID   atomic.Uint64
	waiting  sync.Map // a chan jsonobject.Object for each id of ours

	gone    chan struct{} // closed when its output has ended
	readErr error
}

// startServer gives relay each line that does not answer a request of ours. A
// server that takes nothing in for as long as patience has failed.
func startServer(cmd *exec.Cmd, patience time.Duration, relay func(line []byte, message jsonobject.Object)) (*server, error) {
	theirs, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd.Stdin = theirs
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, input.Close())
	}
	s := &server{
		writer: &writer{to: input, failed: make(chan error, 1), before: func() { _ = input.SetWriteDeadline(time.Now().Add(patience)) }},
		cmd:    cmd, input: input, idPrefix: "onceward-" + rand.Text() + "-", gone: make(chan struct{}),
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

// stop ends the server as the protocol says: by closing its input, then by signals.
func (s *server) stop() error {
	_ = s.input.Close()
	var signalled atomic.Bool
	term := time.AfterFunc(stopGrace, func() { signalled.Store(true); _ = s.cmd.Process.Signal(syscall.SIGTERM) })
	kill := time.AfterFunc(2*stopGrace, func() { _ = s.cmd.Process.Kill() })
	defer term.Stop()
	defer kill.Stop()

	var unread error
	select {
	case <-s.gone:
		unread = s.readErr
	case <-time.After(3 * stopGrace): // a child of its own has its output
	}
	switch err := s.cmd.Wait(); {
	case unread != nil:
		return fmt.Errorf("from the server: %w", unread)
	case signalled.Load():
		return nil
	default:
		return err
	}
}
