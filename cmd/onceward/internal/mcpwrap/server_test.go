package mcpwrap

import (
	"errors"
	"io"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/mcpguard"
	"github.com/onceward/onceward/internal/testkit"
)

func TestAServerBehindALauncherIsStoppedToo(t *testing.T) {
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
			_ = watcher.in.SetReadDeadline(time.Now().Add(testkit.Patience))
			if _, err := io.ReadAll(watcher.in); err != nil {
				t.Errorf("a process is left: %v", err)
			}
		})
	}
}
