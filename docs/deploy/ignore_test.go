//go:build linux

package deploy_test

import (
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestGitAndDockerIgnoreStoresBackupsAndCredentialsAnywhere(t *testing.T) {
	t.Parallel()
	need(t, "git")
	binary, dir, addrs := build(t), t.TempDir(), testkit.Addresses(t, 4)
	for i, logStore := range []string{"pebble", "bolt"} {
		node := testkit.Start(t, binary, "serve", "--data", dir+"/some/"+logStore, "--log-store", logStore, "--snapshot-bytes", "64KiB",
			"--name", "n1", "--peers", "n1="+addrs[i], "--listen", addrs[2+i])
		run(t, binary, "mark", "k", "--addr", addrs[2+i], "--timeout", "1m", "--result", `"`+strings.Repeat("a", 100_000)+`"`)
		testkit.Eventually(t, "there is a snapshot", func() bool {
			status, _ := testkit.Dial(t, testkit.Timeout, addrs[2+i]).Admin().Status(t.Context())
			return status.SnapshotIndex > 0
		})
		node.Stop(syscall.SIGTERM)
	}
	run(t, "sh", "-ec", `cd "$1"; git init -q; cd some; touch source.go .env
		"$0" mark k --data alone; "$0" backup monday.backup --data alone; gzip -k monday.backup
		"$0" certs n1 --dir credentials; "$0" access add shop --role admin > shop.token`, binary, dir)

	// Docker's patterns are like git's, but all of them start at the root.
	docker := regexp.MustCompile(`(?m)^[^#\n]`).ReplaceAllString(read(t, "../../.dockerignore"), "/$0")
	for name, patterns := range map[string]string{".gitignore": read(t, "../../.gitignore"), ".dockerignore": docker} {
		exclude := "--exclude-from=" + write(t, t.TempDir()+"/patterns", patterns)
		if left := run(t, "git", "-C", dir, "ls-files", "--others", exclude); left != "some/source.go\n" {
			t.Errorf("%s leaves:\n%s", name, left)
		}
		if source, err := try(t, "git", "-C", "../..", "ls-files", "--cached", "--ignored", exclude); err == nil && source != "" {
			t.Errorf("%s hides:\n%s", name, source)
		}
	}
}
