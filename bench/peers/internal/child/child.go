// Package child runs servers as processes that do not outlive this one.
//
// Each has a process group of its own, so Ctrl-C reaches only this program,
// which stops them in order. On Linux they also end if it is killed.
package child

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	readyTimeout = time.Minute
	probeTimeout = 2 * time.Second
	probePause   = 50 * time.Millisecond
	stopTimeout  = 10 * time.Second
	logTailLines = 8
)

// Process is a running server.
type Process struct {
	cmd    *exec.Cmd
	log    string
	stop   syscall.Signal
	exited chan struct{}
}

// Start runs cmd with its output in the file log. The signal stop must end the
// server and whatever it has started.
func Start(cmd *exec.Cmd, log string, stop syscall.Signal) (*Process, error) {
	output, err := os.Create(log)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setpgid = output, output, true
	dieWithParent(cmd.SysProcAttr, stop)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, log: log, stop: stop, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // kept in cmd.ProcessState
		close(p.exited)
	}()
	return p, nil
}

// Close stops the server and waits for it. It is an error if the server had
// already ended, since a cluster that lost a node is not the one described.
func (p *Process) Close() error {
	if err := p.ended(); err != nil {
		return err
	}
	for _, signal := range []syscall.Signal{p.stop, syscall.SIGKILL} {
		_ = syscall.Kill(-p.cmd.Process.Pid, signal) // fails only if it has just ended
		select {
		case <-p.exited:
			return nil
		case <-time.After(stopTimeout):
		}
	}
	return fmt.Errorf("process %d was killed, and has not ended", p.cmd.Process.Pid)
}

// ended is nil while the process runs. The error quotes the log, which is about
// to be removed.
func (p *Process) ended() error {
	select {
	case <-p.exited:
	default:
		return nil
	}
	text, err := os.ReadFile(p.log)
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	tail := strings.Join(lines[max(0, len(lines)-logTailLines):], "\n\t")
	return errors.Join(fmt.Errorf("a server ended with %s; %s ends:\n\t%s", p.cmd.ProcessState, filepath.Base(p.log), tail), err)
}

// Await calls probe until it succeeds. It gives up when one of the servers ends,
// and leaves it to that server's Close to say why.
func Await(ctx context.Context, servers []*Process, probe func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, readyTimeout, fmt.Errorf("not ready after %s", readyTimeout))
	defer cancel()
	for {
		attempt, cancel := context.WithTimeout(ctx, probeTimeout)
		err := probe(attempt)
		cancel()
		if err == nil {
			return nil
		}
		for _, p := range servers {
			if p.ended() != nil {
				return errors.New("a server did not start")
			}
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		case <-time.After(probePause):
		}
	}
}
