package mcpwrap

import (
	"bufio"
	"context"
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
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/base/jsonobject"
	stored "github.com/onceward/onceward/internal/guard/envelope"
	"github.com/onceward/onceward/internal/guard/mcpguard"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// TestMain lets the test binary also act as the wrapped servers, and as a wrapper that a test can
// kill.
func TestMain(m *testing.M) {
	switch os.Args[len(os.Args)-1] {
	case "puppet":
		puppet()
	case "sdk":
		serveWithSDK()
	case "wrapper":
		wrapStubbornServer()
	default:
		testkit.KeepFilesInMemory()
		testkit.Main(m)
	}
}

// puppet is a server that passes its input to the test, and says what the test tells
// it to. It fails when the test hangs up.
func puppet() {
	go func() {
		_, _ = io.Copy(os.Stdout, os.NewFile(3, "told"))
		os.Exit(7)
	}()
	_, _ = io.Copy(os.NewFile(4, "heard"), os.Stdin)
}

// end is the test's connection to one side of a session, as the client or as the server.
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
	_ = e.in.SetReadDeadline(time.Now().Add(testkit.Timeout))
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

func newStore(t *testing.T) *api.Store {
	store, err := engine.Open(t.TempDir(), engine.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func newGuard(t *testing.T, store *api.Store, c mcpguard.Config) *mcpguard.Guard {
	c.Namespace, c.Logger = "mcp", slog.New(slog.DiscardHandler)
	guard, err := mcpguard.New(store, c)
	if err != nil {
		t.Fatal(err)
	}
	return guard
}

func newRig(t *testing.T, c mcpguard.Config) *rig { return wrap(t, newStore(t), c) }

// wrap starts a wrapper on store.
func wrap(t *testing.T, store *api.Store, c mcpguard.Config) *rig { return wrapOn(t, newEnd, store, c) }

func wrapOn(t *testing.T, connect func(*testing.T) (end, *os.File, *os.File), store *api.Store, c mcpguard.Config) *rig {
	guard := newGuard(t, store, c)
	client, in, out := connect(t)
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

const cancelFirst = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`

// with adds members to the params of a request.
func with(members, request string) string {
	return strings.Replace(request, `"name"`, members+`,"name"`, 1)
}

func call(id int, tool, key string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":{"z":9007199254740993,"idempotency_key":%q}}}`, id, tool, key)
}

// listed lists the tools, and returns what the client gets.
func (r *rig) listed() string {
	r.Helper()
	return r.listedAs(tools)
}

func (r *rig) listedAs(answer string) string {
	r.Helper()
	r.client.say(`{"jsonrpc":"2.0","id":"list","method":"tools/list"}`)
	r.server.answer(r.server.hear("tools/list"), answer)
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

func (r *rig) awaitState(key string, want api.State) {
	r.Helper()
	testkit.Eventually(r.T, key+" is "+string(want), func() bool { return r.state(key) == want })
}

func (r *rig) awaitEnd() {
	r.Helper()
	if err := <-r.ended; err != nil {
		r.Fatal(err)
	}
}

// runs makes a call that must reach the server, and gives it this answer.
func (r *rig) runs(request, answer string) {
	r.Helper()
	r.client.say(request)
	r.server.answer(r.server.hear("tools/call"), answer)
}

// gets makes a call that must be answered with these parts, and without the server.
func (r *rig) gets(request string, parts ...string) {
	r.Helper()
	r.client.say(request)
	r.client.hear(parts...)
	r.wantNothingSent()
}

func TestOtherTrafficPassesByteForByte(t *testing.T) {
	t.Parallel()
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
	t.Parallel()
	got := newRig(t, mcpguard.Config{}).listed()
	for _, part := range []string{look, `{"z":{"maximum":9007199254740993},"a":{},"idempotency_key":{"type":"string",`, `"required":["idempotency_key"]},"unknown":[]`, mcpguard.StatusDefinition} {
		if !strings.Contains(got, part) {
			t.Errorf("%s lacks %s", got, part)
		}
	}
}

func TestACallIsSentOnceWithItsGrantAndWithoutItsKey(t *testing.T) {
	t.Parallel()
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
	t.Parallel()
	r := newRig(t, mcpguard.Config{})
	r.client.say(call(1, "pay", "k"))
	r.server.answer(r.server.hear("tools/list"), strings.Replace(tools, `"a":{}`, `"idempotency_key":{"type":"string"}`, 1))
	r.server.hear(`"idempotency_key":"k"`)
}

func TestWhatIsKnownOfAToolEndsWithItsListing(t *testing.T) {
	t.Parallel()
	writes := strings.Replace(tools, "true", "false", 1)
	for name, outdate := range map[string]func(*rig){
		"it is said to have changed": func(r *rig) {
			r.server.say(`{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`)
			r.client.hear("list_changed")
		},
		"it has expired":          func(r *rig) { r.listedAs(strings.Replace(tools, `"tools"`, `"ttlMs":0,"tools"`, 1)) },
		"the next lacks the tool": func(r *rig) { r.listedAs(`"result":{"tools":[` + pay + `]}`) },
		"the next is partial":     func(r *rig) { r.listedAs(`"result":{"tools":[],"nextCursor":"2"}`) },
		"the next fails":          func(r *rig) { r.listedAs(`"error":{"code":1,"message":"no"}`) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, mcpguard.Config{})
			r.listed()
			outdate(r)
			r.client.say(call(1, "look", ""))
			r.server.answer(r.server.hear("tools/list"), writes)
			r.client.hear("key_missing")
		})
	}
}

func TestAStepThatNamesNoListedToolFailsClosed(t *testing.T) {
	t.Parallel()
	r := newRig(t, mcpguard.Config{Steps: map[string][]string{"Pay": {"z"}}})
	r.listed()
	r.gets(call(1, "pay", "k"), "misconfigured", "Pay")
}

func TestAnErrorThatTurnsARequestAwayArrivesIntactAndFreesTheKey(t *testing.T) {
	t.Parallel()
	for _, code := range []string{"-32021", "-32022"} {
		r, answer := newRig(t, mcpguard.Config{}), `"error":{"code":`+code+`,"message":"no","data":{"supported":["1"]}}`
		r.client.say(call(1, "pay", "k"))
		r.server.answer(r.server.hear("tools/list"), answer)
		r.client.hear(answer, `"id":1`)

		r.listed()
		r.runs(call(2, "pay", "k"), answer)
		r.client.hear(answer, `"id":2`)
		r.runs(call(3, "pay", "k"), paid)
		r.client.hear(`"id":3`, "paid")
	}
}

func TestNoProgressFollowsACancellation(t *testing.T) {
	t.Parallel()
	const report = `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":5.0}}`
	r := newRig(t, mcpguard.Config{})
	r.listed()
	r.client.say(with(`"_meta":{"progressToken":5}`, call(1, "pay", "k")))
	r.server.hear("tools/call")
	r.server.say(report)
	r.client.hear(report)
	r.client.say(cancelFirst)
	r.wantNothingSent()
	r.server.say(report)
	r.server.say(`{"jsonrpc":"2.0","method":"notifications/marker"}`)
	r.client.hear("marker")
}

func TestAnAnswerAfterTheTimeoutIsRecorded(t *testing.T) {
	for answer, want := range map[string]api.State{
		paid: api.StateCommitted,
		`"result":{"isError":true,"_meta":{"onceward/verdict":"not_run"}}`: api.StateReleased,
	} {
		r := newRig(t, mcpguard.Config{Timeout: 200 * time.Millisecond})
		r.listed()
		r.client.say(call(1, "pay", "a"))
		sent := r.server.hear("tools/call")
		r.client.hear(`"id":1`, "in_doubt")
		r.gets(call(2, "pay", "b"), "in_doubt", `"onceward/key":"a"`)
		r.server.answer(sent, answer)
		if r.awaitState("a", want); want == api.StateCommitted {
			r.gets(call(3, "pay", "b"), `"id":3`, `"text":"paid"`, "This is a replay")
		}
	}
}

func TestNoReconcilerFreesACallThatTheServerStillHas(t *testing.T) {
	t.Parallel()
	noTrace := func(context.Context, api.Record) (stored.Given, error) { return nil, once.DidNotRun(io.EOF) }
	r := newRig(t, mcpguard.Config{Timeout: 200 * time.Millisecond, Reconcile: noTrace, Settle: time.Millisecond})
	r.listed()
	r.client.say(call(1, "pay", "a"))
	sent := r.server.hear("tools/call")
	r.client.hear(`"id":1`, "in_doubt")
	for id := range 10 {
		r.gets(call(2+id, "pay", "a"), "in_doubt")
	}
	r.server.answer(sent, paid)
	r.awaitState("a", api.StateCommitted)
}

func TestOnlyTheMatchingContinuationGoesOn(t *testing.T) {
	t.Parallel()
	const asks = `"result":{"resultType":"input_required","requestState":"half"}`
	r := newRig(t, mcpguard.Config{})
	r.listed()
	r.runs(call(1, "pay", "k"), asks)
	r.client.hear(asks)
	r.gets(call(2, "pay", "k"), asks)
	r.gets(call(3, "pay", "fresh"), `"onceward/refused":"input_required"`)
	r.gets(with(`"requestState":"other"`, call(4, "pay", "k")), `"onceward/refused":"input_required"`)

	continuation := with(`"requestState":"half"`, call(5, "pay", "k"))
	r.runs(continuation, `"error":{"code":-32021,"message":"no"}`) // This says nothing of the first round.
	r.client.hear("-32021")
	r.gets(call(6, "pay", "k"), asks)
	r.runs(continuation, paid)
	r.client.hear(`"text":"paid"`)
	r.gets(continuation, `"text":"paid"`, "This is a replay")
}

func TestNoCallSlipsPastTheGuard(t *testing.T) {
	t.Parallel()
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
	t.Parallel()
	r := newRig(t, mcpguard.Config{Wait: time.Minute})
	r.listed()
	r.client.say(call(1, "pay", "k"))
	sent := r.server.hear("tools/call")
	r.client.say(cancelFirst)
	r.client.say(call(2, "pay", "k"))
	r.wantNothingSent()
	r.server.answer(sent, paid)
	r.client.hear(`"id":2`, "paid", "This is a replay")
}

func TestACallFinishesAfterItsClientHasLeft(t *testing.T) {
	t.Parallel()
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
	t.Parallel()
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

func TestOnlySomeAnswersLetTheSameKeyRunAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, mcpguard.Config{})
	r.listed()
	for answer, want := range map[string]api.State{
		`"error":{"code":-32601,"data":1,"message":"of its own request"}`: api.StateCommitted,
		`"error":{"code":-32042,"message":"sign in first"}`:               api.StateReleased,
		`"result":{"resultType":"input_required","inputRequests":{}}`:     api.StateReleased,
	} {
		r.client.say(call(1, "pay", answer))
		r.server.answer(r.server.hear("tools/call"), answer)
		if r.client.hear(strings.TrimSuffix(answer, `"}`)); r.state(answer) != want {
			t.Errorf("after %s the key is %s", answer, r.state(answer))
		}
	}
}

func TestAFailureIsKeptThoughItsTextIsNotUnicode(t *testing.T) {
	t.Parallel()
	r := newRig(t, mcpguard.Config{})
	r.listed()
	r.client.say(call(1, "pay", "k"))
	r.server.answer(r.server.hear("tools/call"), `"result":{"isError":true,"content":[{"type":"text","text":"cut \ud83d"}]}`)
	r.client.hear(`cut \ud83d`)
	r.client.say(call(2, "pay", "k"))
	r.client.hear(`"isError":true`, "cut \uFFFD", "This is a replay")
}

func TestAServerThatStopsReadingEndsTheSession(t *testing.T) {
	t.Parallel()
	r := newRig(t, mcpguard.Config{Timeout: 200 * time.Millisecond})
	r.client.say(`{"method":"notifications/long","params":"` + strings.Repeat("x", 1<<20) + `"}`)
	if err := <-r.ended; err == nil || !strings.Contains(err.Error(), "stopped reading") {
		t.Errorf("got %v", err)
	}
}

func TestRequestsOverTheLimitAreRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, mcpguard.Config{})
	r.listed()
	for id := range maxInFlight + 1 {
		r.client.say(strings.Replace(call(id, "pay", fmt.Sprint(id)), `"z"`, fmt.Sprintf(`"z%d"`, id), 1))
	}
	r.client.hear(fmt.Sprint(`"id":`, maxInFlight), "overloaded")
	go func() { _, _ = io.Copy(io.Discard, r.client.in) }()
	go func() { _, _ = io.Copy(io.Discard, r.server.in) }()
}

func TestAMessageOverTheLimitEndsTheSession(t *testing.T) {
	t.Parallel()
	r := newRig(t, mcpguard.Config{})
	go r.client.say(strings.Repeat("x", maxMessageBytes))
	if err := <-r.ended; err == nil || !strings.Contains(err.Error(), "from the client: a message is over the limit") {
		t.Errorf("got %v", err)
	}
}
