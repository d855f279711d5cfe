package testkit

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
)

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// ShellBlocks returns the sh blocks of a page of the manual.
func ShellBlocks(tb testing.TB, page string) (blocks []string) {
	tb.Helper()
	text, err := os.ReadFile(page)
	if err != nil {
		tb.Fatal(err)
	}
	for _, block := range shellBlock.FindAllSubmatch(text, -1) {
		blocks = append(blocks, string(block[1]))
	}
	return blocks
}

// RunPage runs every sh block of a page as it is written, in order, in one shell. The shell starts in a new
// directory that holds a copy of each of files, and has binary on its PATH. The output must match each of
// patterns.
func RunPage(tb testing.TB, binary, page string, files []string, patterns ...string) string {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), 5*Timeout)
	defer cancel()
	shell := exec.CommandContext(ctx, "bash", "-eux", "-o", "pipefail", "-c", strings.Join(ShellBlocks(tb, page), ""))
	shell.Dir = tb.TempDir()
	shell.Env = []string{
		"PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH"), "HOME=" + shell.Dir, "GORACE=" + os.Getenv("GORACE"), "GOMAXPROCS=" + os.Getenv("GOMAXPROCS"),
	}
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err == nil {
			err = os.WriteFile(filepath.Join(shell.Dir, filepath.Base(file)), data, 0o600)
		}
		if err != nil {
			tb.Fatal(err)
		}
	}
	shell.SysProcAttr, shell.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, 5*time.Second
	out, err := shell.CombinedOutput()
	if shell.Process != nil {
		_ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) // This ends any servers that the script has left running.
	}
	if err != nil {
		tb.Fatalf("%v:\n%s", err, out)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).Match(out) {
			tb.Errorf("the output lacks %s:\n%s", pattern, out)
		}
	}
	return string(out)
}
