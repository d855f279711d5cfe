package mcpwrap

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/guard/mcpguard"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestAServerBehindALauncherIsStoppedToo(t *testing.T) {
	t.Parallel()
	for _, launcher := range []string{"sleep 100 & wait", "trap '' TERM; sleep 100 & wait", "sleep 100 >/dev/null &"} {
		t.Run(launcher, func(t *testing.T) {
			t.Parallel()
			// This pipe stays open for as long as any process of the server lives.
			watcher, _, held := newEnd(t)
			cmd := exec.Command("sh", "-c", launcher)
			cmd.Stderr = held
			if err := errors.Join(Run(t.Context(), newGuard(t, nil, mcpguard.Config{}), cmd, strings.NewReader(""), io.Discard), held.Close()); err != nil {
				t.Fatal(err)
			}
			_ = watcher.in.SetReadDeadline(time.Now().Add(testkit.Timeout))
			if _, err := io.ReadAll(watcher.in); err != nil {
				t.Errorf("a process is left: %v", err)
			}
		})
	}
}

// wrapStubbornServer wraps a launcher whose child outlasts both its input and SIGTERM.
func wrapStubbornServer() {
	guard, _ := mcpguard.New(nil, mcpguard.Config{Namespace: "mcp"})
	cmd := exec.Command("sh", "-c", "trap '' TERM; sleep 100 & read line; echo started; wait")
	cmd.Stderr = os.Stderr
	_ = Run(context.Background(), guard, cmd, os.Stdin, os.Stdout)
}

func TestTheServerEndsWhenTheWrappersGroupIsKilled(t *testing.T) {
	t.Parallel()
	// The client's pipe stays open for as long as any process of the server lives.
	client, in, out := newEnd(t)
	wrapper := exec.Command(os.Args[0], "wrapper")
	wrapper.Stdin, wrapper.Stdout, wrapper.Stderr = in, out, out
	wrapper.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := errors.Join(wrapper.Start(), out.Close()); err != nil {
		t.Fatal(err)
	}
	client.say(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	client.hear("started")
	_ = syscall.Kill(-wrapper.Process.Pid, syscall.SIGKILL)
	_ = wrapper.Wait()
	if _, err := io.ReadAll(client.in); err != nil {
		t.Errorf("a process is left: %v", err)
	}
}
