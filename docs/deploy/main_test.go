//go:build linux

// These tests check the files in this directory with the programs that read them.
package deploy_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/harness/launch"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestMain(m *testing.M) {
	testkit.KeepFilesInMemory()
	testkit.Main(m)
}

// skip skips the test, or fails it where .ci/run has provided all that it needs.
func skip(t *testing.T, because string) {
	t.Helper()
	if os.Getenv("DEPLOY_TESTS") == "required" {
		t.Fatal(because)
	}
	t.Skip(because)
}

// need skips the test unless the programs are on PATH. It also tells Go's test cache that the result
// depends on the source, which only those programs read.
func need(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			skip(t, program+" is not on PATH; .ci/run shows where to get it")
		}
	}
	_, err := launch.SourceDir(t.Context())
	must(t, err)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o755))
	return path
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return value
}

// try runs a program, and returns its standard output. If it fails, its standard error is added.
func try(t *testing.T, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*testkit.Timeout)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	out, err := cmd.Output()
	if err != nil {
		return string(out) + stderr.String(), err
	}
	return string(out), nil
}

func run(t *testing.T, args ...string) string {
	t.Helper()
	out, err := try(t, args...)
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return out
}

func wantRefused(t *testing.T, pattern string, args ...string) {
	t.Helper()
	if out, err := try(t, args...); err == nil || !regexp.MustCompile(pattern).MatchString(out) {
		t.Errorf("%q: got %v, want a failure with %q:\n%s", args, err, pattern, out)
	}
}

// building lets only the first test compile the command. The others then find it in Go's cache.
var building sync.Mutex

func build(t *testing.T) string {
	t.Helper()
	building.Lock()
	defer building.Unlock()
	binary, err := testkit.Build(t.TempDir())
	must(t, err)
	return binary
}
