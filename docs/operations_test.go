//go:build linux

package docs_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestMain(m *testing.M) {
	testkit.KeepFilesInMemory()
	testkit.Main(m)
}

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// runPage runs every sh block of a page as it is written, in order, in one shell, and returns the output.
func runPage(t *testing.T, page string) string {
	binary, err := testkit.Build(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	var script strings.Builder
	for _, block := range shellBlock.FindAllStringSubmatch(read(t, page), -1) {
		script.WriteString(block[1])
	}
	ctx, cancel := context.WithTimeout(t.Context(), 5*testkit.Timeout)
	defer cancel()
	shell := exec.CommandContext(ctx, "bash", "-eux", "-o", "pipefail", "-c", script.String())
	shell.Dir, shell.Env = t.TempDir(), []string{
		"PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH"), "GORACE=" + os.Getenv("GORACE"), "GOMAXPROCS=" + os.Getenv("GOMAXPROCS"),
	}
	shell.SysProcAttr, shell.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Second
	out, err := shell.CombinedOutput()
	if shell.Process != nil {
		_ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) // any nodes that the script left running
	}
	if err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	return string(out)
}

func TestTheOperationsPageWorksWordForWord(t *testing.T) {
	out := runPage(t, "operations.md")
	// The page looks the key up three times: after the change of members, the restore and the recovery.
	if got := strings.Count(out, "\n"+`{"charge":"ch_1"}`); got != 3 {
		t.Errorf("the result was printed %d times:\n%s", got, out)
	}
}

func TestTheAuditGuideWorksWordForWord(t *testing.T) {
	out := runPage(t, "guides/audit.md")
	for _, want := range []string{
		`claim +pending +\d+ +shop .*\n.* abandon +in_doubt .*\n.* release +released +\d+ +alice +checked with the bank\n.* claim .*\n.* commit +committed +\d+ +shop`,
		`"op":"release".*"actor":"alice"`,
		`\nstore/.*\n(?s:.*)is in no file of(?s:.*)\nin no file\n`,
		`\nreplay: (?s:.*)over_limit: max_ttl(?s:.*)over_limit: max_open(?s:.*)\nok\n(?s:.*)Deleted 1 record`,
	} {
		if !regexp.MustCompile(want).MatchString(out) {
			t.Errorf("the output lacks %s:\n%s", want, out)
		}
	}
}
