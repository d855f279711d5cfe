package reconciler

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os/exec"
	"syscall"

	"github.com/onceward/onceward/cmd/onceward/internal/program"
	"github.com/onceward/onceward/internal/base/tracing"
)

// Command returns a reconciler that runs a command for each question. Its answer counts only if it exits
// with 0.
func Command(args, env []string, stderr io.Writer) Reconciler {
	return func(ctx context.Context, question []byte) ([]byte, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		cmd := exec.CommandContext(ctx, args[0], args[1:]...)
		cmd.Env, cmd.Stdin, cmd.Stderr = env, bytes.NewReader(question), stderr
		cmd.Env = append(cmd.Environ(), tracing.Outgoing(ctx).Variables()...)
		// The command gets a process group, so that a timeout ends its children too.
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		stdout, err := cmd.StdoutPipe()
		if err != nil {
			return nil, err
		}
		cmd.Cancel = func() error {
			_ = stdout.Close() // A child that has left the group may hold the pipe open.
			return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		}
		if err := program.Start(cmd); err != nil {
			return nil, err
		}
		answer, err := readAnswer(stdout)
		if err = cmp.Or(context.Cause(ctx), err); err != nil {
			cancel()
		}
		if exit := cmd.Wait(); cmp.Or(err, exit) != nil {
			return nil, fmt.Errorf("the reconciler failed: %w", cmp.Or(err, context.Cause(ctx), exit))
		}
		return answer, nil
	}
}
