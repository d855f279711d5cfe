package mcpwrap

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/jsonobject"
	"github.com/onceward/onceward/internal/mcpguard"
	"github.com/onceward/onceward/internal/testkit"
)

// TestMain is also the wrapped server: a process that passes its input to the test,
// and says what the test tells it to. It fails when the test hangs up.
func TestMain(m *testing.M) {
	if os.Args[len(os.Args)-1] != "puppet" {
		m.Run()
		return
	}
	go func() {
		_, _ = io.Copy(os.Stdout, os.NewFile(3, "told"))
		os.Exit(7)
	}()
	_, _ = io.Copy(os.NewFile(4, "heard"), os.Stdin)
}

// end is the test's hold on one side of a session.
type end struct {
	*testing.T
	out, in *os.File
	lines   *bufio.Reader
}

func newEnd(t *testing.T) (e end, reads, writes *os.File) {
	reads, out, err := os.Pipe()
	in, writes, err2 := os.Pipe()
	if err := errors.Join(err, err2); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errors.Join(out.Close(), in.Close(), reads.Close(), writes.Close()) })
	return end{t, out, in, bufio.NewReader(in)}, reads, writes
}

func (e end) say(line string) { fmt.Fprintln(e.out, line) }

// hear reads the next line, which must have each of these parts.
func (e end) hear(parts ...string) string {
	e.Helper()
	_ = e.in.SetReadDeadline(time.Now().Add(testkit.Patience))
	line, err := e.lines.ReadString('\n')
	for _, part := range parts {
		if err != nil || !strings.Contains(line, part) {
			e.Fatalf("heard %.1000s, %v; want %s", line, err, part)
		}
	}
	return strings.TrimSuffix(line, "\n")
}

// answer responds to request with a member, such as "result":{}.
func (e end) answer(request, member string) {
	parsed, _ := jsonobject.Parse([]byte(request))
	e.say(fmt.Sprintf(`{%s,"jsonrpc":"2.0","id":%s}`, member, parsed.Get("id")))
}

type rig struct {
	*testing.T
	store          *api.Store
	client, server end
	ended          chan error
}

func newRig(t *testing.T, c mcpguard.Config) *rig {
	store, err := engine.Open(t.TempDir(), engine.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	c.Logger = slog.New(slog.DiscardHandler)
	guard, err := mcpguard.New(store, c)
	if err != nil {
		t.Fatal(err)
	}
	client, in, out := newEnd(t)
	server, told, heard := newEnd(t)
	cmd := exec.Command(os.Args[0], "puppet")
	cmd.ExtraFiles = []*os.File{told, heard}
	r := &rig{t, store, client, server, make(chan error, 1)}
	go func() { r.ended <- Run(t.Context(), guard, cmd, in, out); close(r.ended) }()
	t.Cleanup(func() { _ = errors.Join(server.out.Close(), <-r.ended) })
	return r
}

const (
	look  = `{"name":"look","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true},"x":1.50}`
	pay   = `{"name":"pay","inputSchema":{"type":"object","properties":{"z":{"maximum":9007199254740993},"a":{}}},"unknown":[]}`
	tools = `"result":{"tools":[` + look + `,` + pay + `]}`
	paid  = `"result":{"content":[{"type":"text","text":"paid"}],"structuredContent":{"id":9007199254740993}}`
)

func call(id int, tool, key string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":{"z":9007199254740993,"idempotency_key":%q}}}`, id, tool, key)
}

// listed lists the tools, and returns what the client gets.
func (r *rig) listed() string {
	r.Helper()
	r.client.say(`{"jsonrpc":"2.0","id":"list","method":"tools/list"}`)
	r.server.answer(r.server.hear("tools/list"), tools)
	return r.client.hear(`"id":"list"`)
}

// wantNothingSent checks that the server's next line is one that is sent only now.
func (r *rig) wantNothingSent() {
	r.Helper()
	r.client.say(`{"jsonrpc":"2.0","method":"notifications/marker"}`)
	r.server.hear("marker")
}

func (r *rig) state(key string) api.State {
	found, _ := r.store.Lookup(r.Context(), api.Lookup{Namespace: "mcp", Key: key})
	return found.Record.State
}

func TestOtherTrafficPassesByteForByte(t *testing.T) {
	r := newRig(t, mcpguard.Config{})
	r.listed()
	for _, line := range []string{
		`{ "jsonrpc": "2.0", "id": 1.0, "method": "initialize", "params": {"n": 1e400, "s": "\ud83d"} }`,
		`{"jsonrpc":"2.0","id":"s1","result":{"roots":[]}}`,
		`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`,
		`[{"jsonrpc":"2.0","id":2,"method":"ping"}]`,
		call(3, "look", "k"),
	} {
		r.client.say(line + "\r")
		r.server.say(line)
		if toServer, toClient := r.server.hear(), r.client.hear(); toServer != line || toClient != line {
			t.Errorf("%s became %s and %s", line, toServer, toClient)
		}
	}
	r.server.say("a banner that is not JSON")
	r.client.hear("a banner")
}

func TestAListingChangesOnlyWhatItMust(t *testing.T) {
	got := newRig(t, mcpguard.Config{}).listed()
	for _, part := range []string{look, `{"z":{"maximum":9007199254740993},"a":{},"idempotency_key":{"type":"string",`, `"required":["idempotency_key"]},"unknown":[]`, mcpguard.StatusDefinition} {
		if !strings.Contains(got, part) {
			t.Errorf("%s lacks %s", got, part)
		}
	}
}

func TestACallIsSentOnceWithItsGrantAndWithoutItsKey(t *testing.T) {
	r := newRig(t, mcpguard.Config{})
	// This client has not listed the tools, and the one that it calls is on the second page.
	r.client.say(call(1, "pay", "k"))
	r.server.answer(r.server.hear("tools/list"), `"result":{"tools":[`+look+`],"nextCursor":"2"}`)
	r.server.answer(r.server.hear(`"cursor":"2"`), `"result":{"tools":[`+pay+`]}`)
	r.server.answer(r.server.hear(`"arguments":{"z":9007199254740993}`, `"onceward/token":1`, `"onceward/downstream-key":"`), paid)
	r.client.hear(`"id":1`, strings.TrimSuffix(paid, "}"))

	r.client.say(strings.Replace(call(2, "pay", "k"), `"name"`, `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"},"name"`, 1))
	r.client.hear(`"id":2`, `"text":"paid"`, `{"id":9007199254740993}`, "This is a replay", `"resultType":"complete"`)
	r.wantNothingSent()
}

func TestAToolThatTakesTheKeyItselfGetsIt(t *testing.T) {
	r := newRig(t, mcpguard.Config{})
	r.client.say(call(1, "pay", "k"))
	r.server.answer(r.server.hear("tools/list"), strings.Replace(tools, `"a":{}`, `"idempotency_key":{"type":"string"}`, 1))
	r.server.hear(`"idempotency_key":"k"`)
}

func TestAToolThatStopsBeingReadOnlyIsGuarded(t *testing.T) {
	r := newRig(t, mcpguard.Config{})
	r.listed()
	r.server.say(`{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`)
	r.client.hear("list_changed")
	r.client.say(call(1, "look", ""))
	r.server.answer(r.server.hear("tools/list"), strings.Replace(tools, "true", "false", 1))
	r.client.hear("key_missing")
}

func TestNoCallSlipsPastTheGuard(t *testing.T) {
	r := newRig(t, mcpguard.Config{})
	r.listed()
	for line, want := range map[string]string{
		"[" + call(1, "pay", "k") + "]":                      "-32600",
		call(1, "pay", "k") + call(2, "pay", "k"):            "-32700",
		strings.Replace(call(1, "pay", ""), "/", `\/`, 1):    "key_missing",
		strings.Replace(call(1, "pay", "k"), "3,", "3,,", 1): "-32700",
	} {
		r.client.say(line)
		r.client.hear(want)
	}
	r.client.say(strings.Replace(call(1, "pay", "k"), `"id":1,`, "", 1))
	r.wantNothingSent()
}

func TestAClientsCancellationIsNotPassedOn(t *testing.T) {
	r := newRig(t, mcpguard.Config{Wait: time.Minute})
	r.listed()
	r.client.say(call(1, "pay", "k"))
	sent := r.server.hear("tools/call")
	r.client.say(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`)
	r.client.say(call(2, "pay", "k"))
	r.wantNothingSent()
	r.server.answer(sent, paid)
	r.client.hear(`"id":2`, "paid", "This is a replay")
}

func TestACallFinishesAfterItsClientHasLeft(t *testing.T) {
	r := newRig(t, mcpguard.Config{})
	r.listed()
	r.client.say(call(1, "pay", "k"))
	_ = errors.Join(r.client.out.Close(), r.client.in.Close())
	r.server.answer(r.server.hear("tools/call"), paid)
	if err := <-r.ended; err != nil || r.state("k") != api.StateCommitted {
		t.Errorf("the key is %s, after %v", r.state("k"), err)
	}
}

func TestAServerThatDiesInACallLeavesItInDoubt(t *testing.T) {
	r := newRig(t, mcpguard.Config{})
	r.listed()
	r.client.say(call(1, "pay", "k"))
	r.server.hear("tools/call")
	_ = r.server.out.Close()
	r.client.hear(`"id":1`, `"isError":true`, "not known whether")
	if exit, ok := errors.AsType[*exec.ExitError](<-r.ended); !ok || exit.ExitCode() != 7 || r.state("k") != api.StateInDoubt {
		t.Errorf("the key is %s, after %v", r.state("k"), exit)
	}
}

func TestASilentToolIsInDoubtAndItsLateAnswerIsDropped(t *testing.T) {
	r := newRig(t, mcpguard.Config{Timeout: 500 * time.Millisecond})
	r.listed()
	r.client.say(call(1, "pay", "k"))
	sent := r.server.hear("tools/call")
	r.client.hear(`"id":1`, "in_doubt")
	r.server.answer(sent, paid)
	r.server.say(`{"jsonrpc":"2.0","method":"notifications/marker"}`)
	r.client.hear("marker")
}

func TestOnlySomeAnswersLetTheSameKeyRunAgain(t *testing.T) {
	r := newRig(t, mcpguard.Config{})
	r.listed()
	for answer, want := range map[string]api.State{
		`"error":{"code":-32601,"data":1,"message":"of its own request"}`: api.StateCommitted,
		`"error":{"code":-32042,"message":"sign in first"}`:               api.StateReleased,
		`"result":{"resultType":"input_required","requestState":"1"}`:     api.StateReleased,
	} {
		r.client.say(call(1, "pay", answer))
		r.server.answer(r.server.hear("tools/call"), answer)
		if r.client.hear(strings.TrimSuffix(answer, `"}`)); r.state(answer) != want {
			t.Errorf("after %s the key is %s", answer, r.state(answer))
		}
	}
}

func TestAFailureIsKeptThoughItsTextIsNotUnicode(t *testing.T) {
	r := newRig(t, mcpguard.Config{})
	r.listed()
	r.client.say(call(1, "pay", "k"))
	r.server.answer(r.server.hear("tools/call"), `"result":{"isError":true,"content":[{"type":"text","text":"cut \ud83d"}]}`)
	r.client.hear(`cut \ud83d`)
	r.client.say(call(2, "pay", "k"))
	r.client.hear(`"isError":true`, "cut \uFFFD", "This is a replay")
}

func TestAServerThatStopsReadingEndsTheSession(t *testing.T) {
	r := newRig(t, mcpguard.Config{Timeout: 200 * time.Millisecond})
	r.client.say(`{"method":"notifications/long","params":"` + strings.Repeat("x", 1<<20) + `"}`)
	if err := <-r.ended; err == nil || !strings.Contains(err.Error(), "stopped reading") {
		t.Errorf("got %v", err)
	}
}

func TestRequestsOverTheLimitAreRefused(t *testing.T) {
	r := newRig(t, mcpguard.Config{})
	r.listed()
	for id := range maxInFlight + 1 {
		r.client.say(call(id, "pay", fmt.Sprint(id)))
	}
	r.client.hear(fmt.Sprint(`"id":`, maxInFlight), "overloaded")
	go func() { _, _ = io.Copy(io.Discard, r.client.in) }()
	go func() { _, _ = io.Copy(io.Discard, r.server.in) }()
}

func TestAMessageOverTheLimitEndsTheSession(t *testing.T) {
	r := newRig(t, mcpguard.Config{})
	go r.client.say(strings.Repeat("x", maxMessageBytes))
	if err := <-r.ended; err == nil || !strings.Contains(err.Error(), "from the client: a message is over the limit") {
		t.Errorf("got %v", err)
	}
}
