package testkit

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// Build compiles the onceward command into dir, and returns its path.
func Build(dir string) (string, error) {
	path := filepath.Join(dir, "onceward")
	if out, err := exec.Command("go", "build", "-o", path, "github.com/onceward/onceward/cmd/onceward").CombinedOutput(); err != nil {
		return "", errors.Join(err, errors.New(string(out)))
	}
	return path, nil
}

// Process is a running command. It is killed when its test ends.
type Process struct {
	tb     testing.TB
	cmd    *exec.Cmd
	exited chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

// Start runs binary. If the test fails, its log gets the output.
func Start(tb testing.TB, binary string, args ...string) *Process {
	tb.Helper()
	p := &Process{tb: tb, cmd: exec.Command(binary, args...), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = p, p
	if err := p.cmd.Start(); err != nil {
		tb.Fatal(err)
	}
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // Wait reports the exit code
	}()
	tb.Cleanup(func() {
		p.Stop(os.Kill)
		if tb.Failed() {
			tb.Logf("output of %v:\n%s", args, p.Output())
		}
	})
	return p
}

func (p *Process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(b)
}

// Output returns all that the process has printed so far.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// Pid returns the process's id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Signal sends a signal, unless the process has ended already.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Stop sends a signal, and then does as Wait.
func (p *Process) Stop(signal os.Signal) int {
	p.tb.Helper()
	p.Signal(signal)
	return p.Wait()
}

// Wait returns the exit code, or -1 if a signal ended the process.
func (p *Process) Wait() int {
	p.tb.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.tb.Fatalf("%v is still running after %s", p.cmd.Args, Patience)
	}
	return p.cmd.ProcessState.ExitCode()
}
