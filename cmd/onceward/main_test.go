package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/onceward/onceward/internal/harness/launch"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// binary is the built command. Every test here runs it as a user would. Most tests wait for
// processes, and so run in parallel. Those that an election or a slow machine would fail do not.
var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "onceward-test-")
	if err == nil {
		defer os.RemoveAll(dir)
		binary, err = testkit.Build(dir)
	}
	if err != nil {
		panic(err)
	}
	if signal.Ignored(syscall.SIGHUP) { // Under nohup, the processes that the tests start would ignore it too.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	testkit.KeepFilesInMemory()
	testkit.Main(m)
}

// plainBinary returns the command without the race detector, for a test that measures its
// memory or sends it hundreds of megabytes. The detector multiplies the cost of both.
func plainBinary(t *testing.T) string {
	if !launch.Race {
		return binary
	}
	return buildPlain(t, "../..")
}

func buildPlain(t *testing.T, source string) string {
	t.Helper()
	plain := filepath.Join(t.TempDir(), "onceward")
	if err := launch.BuildPlain(t.Context(), source, plain); err != nil {
		t.Fatal(err)
	}
	return plain
}

// TestScripts runs testdata/*.txtar. Each has $ADDR and $UNUSED, two free
// addresses, and these commands besides testscript's own:
//
//	exits CODE ARGS...   run onceward, which must exit with CODE
//	eventually CODE ...  the same, again and again until it does
//	save NAME            put the last standard output in a variable
//	ready ADDRESS        wait until a server answers there
func TestScripts(t *testing.T) {
	t.Parallel()
	// The test cache does not see what TestMain builds, and the linker leaves main out of the tests.
	if _, err := launch.SourceDir(t.Context()); err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			addrs := testkit.Addresses(t, 2)
			env.Setenv("HOME", filepath.Join(env.WorkDir, "home"))
			env.Setenv("ADDR", addrs[0])
			env.Setenv("GOMAXPROCS", os.Getenv("GOMAXPROCS")) // See testkit.Main.
			env.Setenv("UNUSED", addrs[1])
			env.Setenv("PATH", fmt.Sprint(filepath.Dir(binary), string(os.PathListSeparator), env.Getenv("PATH")))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				if code := exitCode(ts, args[1:]); code != args[0] {
					ts.Fatalf("it exited with %s", code)
				}
			},
			"eventually": func(ts *testscript.TestScript, _ bool, args []string) {
				for end := time.Now().Add(testkit.Timeout); exitCode(ts, args[1:]) != args[0]; <-time.After(50 * time.Millisecond) {
					if time.Now().After(end) {
						ts.Fatalf("it never exited with %s", args[0])
					}
				}
			},
			"save": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
			},
			"ready": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(ts.Exec("onceward", "lookup", "ready", "--addr", args[0], "--timeout", "1m"))
			},
		},
	})
}

func exitCode(ts *testscript.TestScript, args []string) string {
	err := ts.Exec("onceward", args...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return strconv.Itoa(exit.ExitCode())
	}
	ts.Check(err)
	return "0"
}
