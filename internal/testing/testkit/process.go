package testkit

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/onceward/onceward/internal/harness/launch"
)

// Build compiles the onceward command into dir, and returns its path. The command has the race
// detector if the tests do, so their package needs [Main]. Go's test cache learns that the result
// depends on the command's source only if a test calls Build, and not if TestMain does.
func Build(dir string) (string, error) {
	binary := filepath.Join(dir, "onceward")
	return binary, launch.Build(context.Background(), binary)
}

// Process is a command that a test has started. It is killed when the test ends.
type Process struct {
	tb      testing.TB
	args    []string
	process *launch.Process
}

// Start runs binary in the test's environment. If the test fails, the output is added to its log.
func Start(tb testing.TB, binary string, args ...string) *Process {
	tb.Helper()
	cmd := exec.Command(binary, args...)
	// Ctrl-C ends a test without its cleanups, so the signal has to reach the process too.
	process, err := launch.Start(cmd, launch.Options{Name: binary, Log: filepath.Join(tb.TempDir(), "output"), ShareGroup: true})
	if err != nil {
		tb.Fatal(err)
	}
	p := &Process{tb: tb, args: cmd.Args, process: process}
	tb.Cleanup(func() {
		p.Stop(os.Kill)
		if tb.Failed() {
			tb.Logf("output of %v:\n%s", args, p.Output())
		}
	})
	return p
}

// Output returns all that the process has printed so far.
func (p *Process) Output() string {
	output, err := p.process.Output()
	if err != nil {
		p.tb.Error(err)
	}
	return output
}

// Pid returns the id of the process.
func (p *Process) Pid() int { return p.process.PID() }

// Signal sends a signal, unless the process has ended already.
func (p *Process) Signal(signal os.Signal) { _ = p.process.Signal(signal) }

// Stop sends a signal, and then calls [Process.Wait].
func (p *Process) Stop(signal os.Signal) int {
	p.tb.Helper()
	p.Signal(signal)
	return p.Wait()
}

// Wait waits for the process to end. It returns the exit code, or -1 if a signal ended the process.
func (p *Process) Wait() int {
	p.tb.Helper()
	if !p.process.ExitsWithin(Timeout) {
		p.tb.Fatalf("%v is still running after %s", p.args, Timeout)
	}
	return p.process.Wait().ExitCode()
}
