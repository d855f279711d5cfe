package launch_test

import (
	"os"
	"strings"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/harness/launch"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCluster(t *testing.T) {
	binary, err := testkit.Build(t.TempDir())
	must(t, err)

	t.Run("a restarted node is ready once it has caught up", func(t *testing.T) {
		t.Setenv("ONCEWARD_LOG_LEVEL", "a value that would stop a node that saw it")
		cluster, err := launch.StartCluster(t.Context(), launch.Config{Binary: binary, Dir: t.TempDir()})
		must(t, err)
		defer func() { must(t, cluster.Close()) }()
		store, node := testkit.Dial(t, testkit.Timeout, cluster.Addrs...), cluster.Nodes[0]

		for key, stop := range map[string]func(){"term": func() { must(t, node.Stop()) }, "kill": func() { node.Kill() }} {
			stop()
			answer, err := store.Mark(t.Context(), api.Mark{Key: key})
			must(t, err)
			must(t, node.Start())
			must(t, cluster.AwaitReady(t.Context(), node))
			status, err := testkit.Dial(t, testkit.Timeout, node.Addr).Admin().Status(t.Context())
			if err != nil || status.Now.Before(answer.Record.CreatedAt) {
				t.Errorf("after %s it is at %s, and missed a write at %s; error %v", key, status.Now, answer.Record.CreatedAt, err)
			}
		}
	})

	t.Run("a node that cannot start shows its log", func(t *testing.T) {
		_, err := launch.StartCluster(t.Context(), launch.Config{Binary: binary, Dir: t.TempDir(), Flags: []string{"--no-such-flag"}})
		if err == nil || !strings.Contains(err.Error(), "unknown flag: --no-such-flag") {
			t.Errorf("got %v", err)
		}
	})

	t.Run("a node that dies is reported", func(t *testing.T) {
		cluster, err := launch.StartCluster(t.Context(), launch.Config{Binary: binary, Dir: t.TempDir()})
		must(t, err)
		node := cluster.Nodes[1]
		process, err := os.FindProcess(node.PID())
		must(t, err)
		must(t, process.Kill())
		testkit.Eventually(t, "it is missed", func() bool { return cluster.AwaitReady(t.Context(), node) != nil })
		if err := cluster.Close(); err == nil || !strings.Contains(err.Error(), "n2 ended by itself") {
			t.Errorf("got %v", err)
		}
	})
}
