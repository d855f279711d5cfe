package runonce

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"syscall"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/guard/envelope"
)

type output = envelope.Output

// outputOf returns what to store: all of the output if the store has room for it,
// and otherwise the status alone.
func outputOf(status int, stdout, stderr *tee) output {
	o := output{Status: status}
	o.Stdout, o.StdoutBase64 = envelope.TextOrBytes(stdout.kept)
	o.Stderr, o.StderrBase64 = envelope.TextOrBytes(stderr.kept)
	if stdout.length+stderr.length > api.MaxResultBytes || !envelope.Fits(o) {
		return output{Status: status, NotKept: true}
	}
	return o
}

func (c Command) replay(o output) Exit {
	exit := Exit{Status: o.Status, Replayed: true}
	switch {
	case c.Quiet:
	case o.NotKept && o.Status == 0:
		exit.Warning = errors.New("done, result not kept: the command has run, and its output cannot be shown")
	case o.NotKept:
		exit.Warning = fmt.Errorf("the command has run and failed with exit status %d; its output was not kept", o.Status)
	default:
		stdout, stderr := &tee{to: c.Stdout}, &tee{to: c.Stderr}
		_, _ = stdout.Write(slices.Concat(o.StdoutBase64, []byte(o.Stdout)))
		_, _ = stderr.Write(slices.Concat(o.StderrBase64, []byte(o.Stderr)))
		exit.Warning = cmp.Or(stdout.warning(), stderr.warning())
	}
	return exit
}

// tee passes output on as it comes, and keeps as much as a result can hold. Its writes never fail,
// so that the command goes on even if the reader of our output leaves.
type tee struct {
	to     io.Writer
	kept   []byte
	length int64
	err    error
}

func (t *tee) Write(data []byte) (int, error) {
	t.length += int64(len(data))
	if t.length <= api.MaxResultBytes {
		t.kept = append(t.kept, data...)
	}
	if t.err == nil && len(data) > 0 {
		_, t.err = t.to.Write(data)
	}
	return len(data), nil
}

func (t *tee) warning() error {
	if t.err == nil || errors.Is(t.err, syscall.EPIPE) {
		return nil
	}
	return fmt.Errorf("the command's output could not all be written: %w", t.err)
}
