package child

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func start(t *testing.T, script string) *Process {
	p, err := Start(exec.Command("sh", "-c", script), filepath.Join(t.TempDir(), "server.log"), syscall.SIGTERM)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestCloseEndsTheProcess(t *testing.T) {
	p := start(t, "exec tail -f /dev/null")
	if err := p.Close(); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Kill(p.cmd.Process.Pid, 0); !errors.Is(err, syscall.ESRCH) {
		t.Errorf("the process is still there: %v", err)
	}
}

func TestAServerThatDiesEndsTheWaitAndIsQuoted(t *testing.T) {
	p := start(t, "echo address in use >&2; exit 3")
	err := Await(t.Context(), []*Process{p}, func(context.Context) error { return errors.New("no answer") })
	if err == nil || !strings.Contains(err.Error(), "did not start") {
		t.Errorf("Await gave %v", err)
	}
	if err := p.Close(); err == nil || !strings.Contains(err.Error(), "exit status 3") || !strings.Contains(err.Error(), "address in use") {
		t.Errorf("Close gave %v", err)
	}
}
