//go:build unix

package launch_test

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/harness/launch"
)

func startScript(t *testing.T, log, script string) *launch.Process {
	t.Helper()
	p, err := launch.Start(exec.Command("sh", "-c", script), launch.Options{Name: "server", Log: log, KillSignal: syscall.SIGTERM})
	must(t, err)
	return p
}

func logPath(t *testing.T) string { return filepath.Join(t.TempDir(), "server.log") }

func TestCloseEndsTheProcess(t *testing.T) {
	p := startScript(t, logPath(t), "exec tail -f /dev/null")
	must(t, p.Close())
	if err := syscall.Kill(p.PID(), 0); !errors.Is(err, syscall.ESRCH) {
		t.Errorf("the process is still there: %v", err)
	}
	if p.Crashed() {
		t.Error("a process that was killed counts as crashed")
	}
}

func TestAServerThatDiesEndsTheWaitAndIsQuoted(t *testing.T) {
	p := startScript(t, logPath(t), "echo address in use >&2; exit 3")
	err := launch.Await(t.Context(), "an answer", []*launch.Process{p}, time.Millisecond, func(context.Context) error { return errors.New("no answer") })
	if err == nil || !strings.Contains(err.Error(), "a server ended") {
		t.Errorf("Await gave %v", err)
	}
	if err := p.Close(); err == nil || !strings.Contains(err.Error(), "exit status 3") || !strings.Contains(err.Error(), "address in use") {
		t.Errorf("Close gave %v", err)
	}
}

func TestOutputLeavesOutEarlierRuns(t *testing.T) {
	log := logPath(t)
	startScript(t, log, "echo first").Wait()
	p := startScript(t, log, "echo second")
	p.Wait()
	if output, err := p.Output(); output != "second\n" || err != nil {
		t.Errorf("got %q, %v", output, err)
	}
}

func TestExcerptPrefersTheStartOfAPanic(t *testing.T) {
	for output, want := range map[string]string{"a\nb\nc\n": "b\nc", "a\npanic: b\nc\nd\n": "panic: b\nc", "": ""} {
		if got := launch.Excerpt(output, 2); got != want {
			t.Errorf("%q gave %q, want %q", output, got, want)
		}
	}
}
