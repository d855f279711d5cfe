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

// This runs every sh block of operations.md as it is written, in order, in one shell.
func TestTheOperationsPageWorksWordForWord(t *testing.T) {
	binary, err := testkit.Build(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	var script strings.Builder
	for _, block := range shellBlock.FindAllStringSubmatch(read(t, "operations.md"), -1) {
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
	// The page looks the key up three times: after the change of members, the restore and the recovery.
	if got := strings.Count(string(out), "\n"+`{"charge":"ch_1"}`); got != 3 {
		t.Errorf("the result was printed %d times:\n%s", got, out)
	}
}
