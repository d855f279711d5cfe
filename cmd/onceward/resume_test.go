package main

import (
	"path/filepath"
	"testing"

	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestARestoredDirectoryBootstrapsAClusterAfterItHasBeenReadAndMarked(t *testing.T) {
	t.Parallel()
	old, dir, backup := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "backup")
	finish(t, 0, "mark", "before", "--data", old)
	finish(t, 0, "backup", backup, "--data", old)
	finish(t, 0, "restore", backup, "--data", dir)
	finish(t, 0, "lookup", "before", "--data", dir)
	finish(t, 0, "list", "--data", dir)
	finish(t, exitFailed, "status", "--data", dir)
	finish(t, 0, "mark", "since", "--data", dir)

	addrs := testkit.Addresses(t, 2)
	testkit.Start(t, binary, "serve", "--data", dir, "--listen", addrs[0], "--name", "n1", "--peers", "n1="+addrs[1])
	s := newShell(t).with("ONCEWARD_ADDR="+addrs[0], "ONCEWARD_TIMEOUT=1m")
	s.want(4, "paused", "claim", "new")
	s.want(0, "was paused", "resume")
	s.want(0, " leader ", "status", "--until-healthy", "1m")
	s.want(10, "", "claim", "before")
	s.want(10, "", "claim", "since")
	s.want(0, "", "claim", "new")
}
