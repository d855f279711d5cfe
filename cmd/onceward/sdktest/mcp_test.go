package sdktest

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/testing/testkit"
)

// agent is the TypeScript SDK, with `onceward mcp` around a server.
type agent struct {
	*testing.T
	in       io.WriteCloser
	out      *json.Decoder
	required map[string][]string // by tool
	leave    func()
}

// newAgent wraps the filesystem server.
func newAgent(t *testing.T, data, files string, flags ...string) *agent {
	t.Helper()
	return agentOf(t, data, append(flags, "--", "node", "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js", files)...)
}

func agentOf(t *testing.T, data string, flagsAndServer ...string) *agent {
	t.Helper()
	return startAgent(t, append([]string{binary(t), "mcp", "--data", data, "--namespace", "mcp", "--timeout", "1m"}, flagsAndServer...)...)
}

func startAgent(t *testing.T, command ...string) *agent {
	t.Helper()
	cmd := exec.Command("node", append([]string{"mcp.js"}, command...)...)
	var complaints strings.Builder
	cmd.Stderr = &complaints
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	watchdog := time.AfterFunc(2*testkit.Timeout, func() { _ = cmd.Process.Kill() })
	a := &agent{T: t, in: in, out: json.NewDecoder(out), leave: sync.OnceFunc(func() {
		_ = in.Close()
		if err := cmd.Wait(); err != nil {
			t.Errorf("node failed; has `npm ci` been run? %v\n%s", err, &complaints)
		}
		watchdog.Stop()
	})}
	t.Cleanup(a.leave)
	if err := a.out.Decode(&a.required); err != nil {
		t.Fatal(err)
	}
	return a
}

type arguments map[string]any

type toolResult struct {
	Text, Threw         string
	Structured, IsError bool
}

// want calls a tool and checks its result. A success must have structuredContent, an error must
// not, and the SDK must not throw on either.
func (a *agent) want(tool string, args arguments, isError bool, mentions ...string) {
	a.Helper()
	var got toolResult
	_ = json.NewEncoder(a.in).Encode(arguments{"name": tool, "arguments": args})
	if err := a.out.Decode(&got); err != nil || got.Threw != "" || got.IsError != isError || got.Structured != (!isError && tool != "onceward_status") {
		a.Fatalf("%s %v: got %+v, %v", tool, args, got, err)
	}
	for _, mention := range mentions {
		if !strings.Contains(got.Text, mention) {
			a.Fatalf("%q does not say %q", got.Text, mention)
		}
	}
}

// folder creates a directory with the file a. move returns the arguments that rename that file to
// b.
func folder(t *testing.T) (dir string, move func(key string) arguments) {
	dir, _ = filepath.EvalSymlinks(t.TempDir())
	write(t, filepath.Join(dir, "a"))
	return dir, func(key string) arguments {
		return arguments{"source": filepath.Join(dir, "a"), "destination": filepath.Join(dir, "b"), "idempotency_key": key}
	}
}

func write(t *testing.T, path string) {
	t.Helper()
	if err := os.WriteFile(path, []byte("content"), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestARepeatedMoveReplaysItsSuccessForTwoClientsOnOneDirectory(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	files, move := folder(t)
	first, second := newAgent(t, data, files), newAgent(t, data, files)
	if !slices.Contains(first.required["move_file"], "idempotency_key") || !slices.Equal(first.required["read_text_file"], []string{"path"}) {
		t.Errorf("the tools require %v", first.required)
	}
	first.want("move_file", move(""), true, "needs the argument idempotency_key")
	first.want("move_file", move("k"), false, "Successfully moved")
	first.want("move_file", move("k"), false, "Successfully moved", "This is a replay")
	second.want("move_file", move("k"), false, "Successfully moved", "This is a replay")
	second.want("read_text_file", arguments{"path": filepath.Join(files, "b")}, false, "content")
	second.want("move_file", move("another"), true, "use a new idempotency_key") // to move it twice is an error

	first.leave() // it owned the directory
	second.want("onceward_status", arguments{"idempotency_key": "k"}, false, "Yes, it ran")
	second.want("onceward_status", arguments{"idempotency_key": "late", "seal": true}, false, "sealed")
	second.want("move_file", move("late"), true, "sealed")
}

func TestAStepAndItsOperatorWorkWithTheSDK(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	files, move := folder(t)
	a := newAgent(t, data, files, "--step", "move_file=source")
	a.want("move_file", arguments{"source": filepath.Join(files, "a")}, true, "destination", "Correct them")
	a.want("move_file", move(""), false, "Successfully moved")
	a.want("move_file", move("fresh"), false, "Successfully moved", "This is a replay")

	for key, c := range map[string]struct {
		result  []string
		isError bool
		says    string
	}{
		"fits": {[]string{"--result", `{"content":"moved by hand"}`}, false, "moved by hand"},
		"text": {[]string{"--result", "moved by hand"}, true, "The action is done"},
		"none": {nil, true, "Done, result not kept"},
	} {
		missing := arguments{"source": filepath.Join(files, key), "destination": filepath.Join(files, "c"), "idempotency_key": key}
		a.want("move_file", missing, true, "is in doubt")
		token, _ := exec.Command(binary(t), "lookup", key, "--data", data, "--namespace", "mcp", "--field", "token").Output()
		resolve := append([]string{"resolve", key, "--data", data, "--namespace", "mcp", "--token", string(token), "--ran"}, c.result...)
		if out, err := exec.Command(binary(t), resolve...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		a.want("move_file", missing, c.isError, c.says)
	}
}

func TestAFreshKeyAfterTheSDKHasGivenUpPaysOnce(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	a := agentOf(t, data, "--", "node", "mcp_server.js")
	invoice := func(key string) arguments { return arguments{"invoice": 7, "idempotency_key": key} }
	var got toolResult
	_ = json.NewEncoder(a.in).Encode(arguments{"name": "pay", "arguments": invoice("a"), "giveUp": true})
	if err := a.out.Decode(&got); err != nil || got.Threw == "" {
		t.Fatalf("got %+v, %v", got, err)
	}
	a.want("finish", arguments{}, false)
	a.want("pay", invoice("b"), false, "payment 1", "This is a replay")
	a.want("pay", invoice("c"), false, "payment 2")
}

func TestAToolThatRunsOnlyAsATaskIsAnsweredWithItsEnd(t *testing.T) {
	t.Parallel()
	a := agentOf(t, t.TempDir(), "--", "node", "mcp_server.js")
	for _, says := range []string{"", "This is a replay"} {
		a.want("pay_later", arguments{"invoice": 7, "idempotency_key": "good"}, false, "payment 1", says)
		a.want("pay_later", arguments{"invoice": 0, "idempotency_key": "bad"}, true, "no such invoice", says)
	}
}
