package mcpwrap

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/oncehttp"
	"github.com/onceward/onceward/internal/base/scopes"
	"github.com/onceward/onceward/internal/guard/mcpguard"
	"github.com/onceward/onceward/internal/testing/testkit"
)

const (
	progress = `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1,"progress":1}}`
	replay   = "This is a replay"
	inDoubt  = `"onceward/refused":"in_doubt"`
	session1 = "Mcp-Session-Id: s1"
	newMeta  = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}`
)

// httpRig is a gateway in front of an upstream. Its callers are the account "alice" unless they say
// otherwise.
type httpRig struct {
	*upstream
	store   *api.Store
	address string
	stop    context.CancelFunc
	ended   chan error
}

func newHTTPRig(t *testing.T, c mcpguard.Config) *httpRig { return serveBefore(t, newUpstream(t), c) }

func serveBefore(t *testing.T, u *upstream, c mcpguard.Config) *httpRig {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	r := &httpRig{u, newStore(t), listener.Addr().String(), stop, make(chan error, 1)}
	guard := newGuard(t, r.store, c)
	go func() {
		defer close(r.ended)
		r.ended <- Serve(ctx, guard, listener, HTTPConfig{
			Upstream: r.endpoint, MaxRequests: 8, Scope: oncehttp.ScopeHeaders("X-Account"), ScopeHeaders: []string{"X-Account"},
			Origins: []string{"https://app.example"}, Hosts: []string{"tools.example"},
		})
	}()
	t.Cleanup(func() {
		if err := <-r.ended; err != nil {
			t.Error(err)
		}
	})
	return r
}

// pending is a request whose response has not been read.
type pending struct {
	*testing.T
	net.Conn
}

// send sends a request, such as "GET /mcp", with these headers in place of the usual ones.
func (r *httpRig) send(target, body string, headers ...string) pending {
	r.Helper()
	method, path, _ := strings.Cut(target, " ")
	request, _ := http.NewRequest(method, "http://"+r.address+path, strings.NewReader(body))
	for _, header := range append([]string{"Content-Type: application/json", "X-Account: alice", "Host: " + r.address}, headers...) {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	request.Host = request.Header.Get("Host")
	conn, err := net.Dial("tcp", r.address)
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(testkit.Timeout))
	_ = request.Write(conn) // A refusal may come before the body is sent.
	return pending{r.T, conn}
}

func (r *httpRig) post(body string, headers ...string) pending {
	r.Helper()
	return r.send("POST /mcp", body, headers...)
}

func (p pending) response() *http.Response {
	p.Helper()
	response, err := http.ReadResponse(bufio.NewReader(p), nil)
	if err != nil {
		p.Fatal(err)
	}
	return response
}

// want reads the whole response, whose header and body together must have each of these parts.
func (p pending) want(parts ...string) string {
	p.Helper()
	defer p.Close()
	response := p.response()
	defer response.Body.Close()
	text, _ := httputil.DumpResponse(response, true)
	wantParts(p.T, string(text), parts...)
	return string(text)
}

// runs makes a call that must reach the server, which pays.
func (r *httpRig) runs(body string, headers ...string) {
	r.Helper()
	p := r.post(body, headers...)
	r.hear("tools/call").answer(paid)
	if got := p.want("200 OK", "paid"); strings.Contains(got, replay) {
		r.Fatal(got)
	}
}

func (r *httpRig) awaitState(key string, want api.State) {
	r.Helper()
	testkit.Eventually(r.T, key+" is "+string(want), func() bool {
		found, _ := r.store.Lookup(context.Background(), api.Lookup{Namespace: "mcp", Key: scopes.Prefix("X-Account: alice\n") + key})
		return found.Record.State == want
	})
}

func TestOverHTTPACallRunsOnceAndOnlyAReplayCountsAsDelivered(t *testing.T) {
	t.Parallel()
	r := newHTTPRig(t, mcpguard.Config{})
	r.post(`{"jsonrpc":"2.0","id":0,"method":"tools/list"}`).want(`"id":0`, "idempotency_key", mcpguard.StatusTool)
	p := r.post(call(1, "pay", "a"), "Authorization: Bearer first", "Idempotency-Key: k", "X-Forwarded-For: 10.0.0.1", "X_Account: bob",
		"Connection: X-Account", "Content-Type: application/json; charset=utf-7", "Upgrade: websocket")
	v := r.hear(`"arguments":{"z":9007199254740993}`, "onceward/downstream-key")
	const want = "map[Authorization:[Bearer first] Connection:[close] Content-Type:[application/json] Idempotency-Key:[k] X-Account:[alice] X-Forwarded-For:[127.0.0.1]]"
	for _, name := range []string{"Content-Length", "User-Agent", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		v.Header.Del(name)
	}
	if got := fmt.Sprint(v.Header); got != want || v.Host != r.endpoint.Host {
		t.Errorf("%s got %s", v.Host, got)
	}
	v.answer(paid)
	p.want(`"id":1`, "9007199254740993")
	r.post(call(2, "pay", "b"), "Authorization: Bearer refreshed", session1).want(`"id":2`, "paid", replay)
	r.runs(call(3, "pay", "on purpose"))
	r.post(call(4, "pay", "b"), "Origin: https://app.example").want(replay, "Access-Control-Allow-Origin: https://app.example")
	r.wantNothing()
}

func TestAResultGoesOnlyToItsAccountAndOnlyWithGoodCredentials(t *testing.T) {
	t.Parallel()
	r := newHTTPRig(t, mcpguard.Config{})
	r.runs(call(1, "pay", "a"))
	for _, tool := range []string{"pay", mcpguard.StatusTool} {
		r.post(call(1, tool, "a"), "Authorization: Bearer bad").want("401 Unauthorized", challenge, "who are you?")
		r.post(call(1, tool, "a"), "Mcp-Session-Id: expired").want("404 Not Found")
		r.post(call(1, tool, "a"), "X-Account: ").want("scope_missing")
		r.post(call(1, tool, "a"), "X-Account: Bearer token").want("scope_missing")
	}
	r.post(call(1, "pay", "a"), "Authorization: Bearer reader").want("lists no tool")
	r.post(call(1, mcpguard.StatusTool, "a"), "X-Account: bob").want("No: nothing has run")
	r.runs(call(1, "pay", "a"), "X-Account: bob")
	r.Close()
	if got := r.post(call(1, "pay", "a")).want("could not be listed"); strings.Contains(got, r.endpoint.Host) {
		t.Errorf("the client was told where the server is: %s", got)
	}
}

func TestOnlyARefusalBeforeTheToolReleasesTheKey(t *testing.T) {
	t.Parallel()
	r := newHTTPRig(t, mcpguard.Config{})
	status := func(status int, body string, header ...string) func(*visit) {
		return func(v *visit) {
			if header != nil {
				v.w.Header().Set(header[0], header[1])
			}
			if strings.HasPrefix(body, "-") {
				body = v.response(`"error":{"code":` + body + `,"message":"no"}`)
			}
			v.end(status, body)
		}
	}
	for key, c := range map[string]struct {
		answer func(*visit)
		state  api.State
		says   []string
	}{
		"401":                 {status(401, "", "WWW-Authenticate", challenge), api.StateReleased, []string{"401 Unauthorized", challenge}},
		"403 for a scope":     {status(403, "-1", "WWW-Authenticate", challenge), api.StateReleased, []string{"403 Forbidden", challenge, `"id":1,`}},
		"429":                 {status(429, "", "Retry-After", "3"), api.StateReleased, []string{"429 Too", "Retry-After: 3"}},
		"header mismatch":     {status(400, "-32020"), api.StateReleased, []string{"400 Bad", "-32020", `"id":1,`}},
		"missing capability":  {status(400, "-32021"), api.StateReleased, []string{"400 Bad", "-32021"}},
		"a tool's 400":        {status(400, "-32602"), api.StateCommitted, []string{"400 Bad", "may have acted"}},
		"a tool's 429":        {status(429, "-32603"), api.StateCommitted, []string{"may have acted"}},
		"any other 400":       {status(400, "oops"), api.StateInDoubt, []string{"200 OK", inDoubt}},
		"half a 429":          {status(429, "{", "Content-Length", "99"), api.StateInDoubt, []string{inDoubt}},
		"404":                 {status(404, ""), api.StateInDoubt, []string{inDoubt}},
		"504":                 {status(504, "-32603"), api.StateInDoubt, []string{inDoubt}},
		"redirect":            {status(307, "", "Location", "/mcp"), api.StateInDoubt, []string{"200 OK", inDoubt}},
		"202":                 {status(202, ""), api.StateInDoubt, []string{inDoubt}},
		"another's answer":    {status(200, `{"id":1,"result":{}}`), api.StateInDoubt, []string{inDoubt}},
		"no response":         {(*visit).hangUp, api.StateInDoubt, []string{inDoubt}},
		"a stream that broke": {func(v *visit) { v.event("", progress); v.hangUp() }, api.StateInDoubt, []string{inDoubt}},
		"401 on resuming": {func(v *visit) {
			v.event("id: 1\nretry: 1\n", "")
			v.hangUp()
			r.hear("GET").end(401, "")
		}, api.StateInDoubt, []string{inDoubt}},
	} {
		t.Log(key)
		p := r.post(strings.Replace(call(1, "pay", key), "9007199254740993", fmt.Sprintf("%q", key), 1), "Idempotency-Key: k")
		c.answer(r.hear("tools/call"))
		p.want(c.says...)
		r.awaitState(key, c.state)
		r.wantNothing()
	}
}

func TestACallThatCouldNotConnectIsReleased(t *testing.T) {
	t.Parallel()
	u, store := newUpstream(t), newStore(t)
	r := wrapRemote(t, u, testkit.Intercept(store, func(_ []api.Op, send func() ([]api.Result, error)) ([]api.Result, error) {
		_ = u.Listener.Close() // The tools have been listed by now.
		return send()
	}))
	r.client.say(call(1, "pay", "unsent"))
	r.client.hear("was not run")
	r.awaitState("unsent", api.StateReleased)
}

func TestAClientThatGivesUpLeavesItsCallRunning(t *testing.T) {
	t.Parallel()
	for name, giveUp := range map[string]func(*httpRig, pending) (afterwards func()){
		"it disconnects": func(_ *httpRig, p pending) func() { _ = p.Close(); return func() {} },
		"it cancels": func(r *httpRig, p pending) func() {
			cancellation := r.post(cancelFirst, session1)
			r.hear("cancelled").end(http.StatusAccepted, "")
			cancellation.want("202")
			return func() {
				if got := p.want("200 OK"); strings.Contains(got, "paid") {
					r.Errorf("a cancelled call was answered: %s", got)
				}
			}
		},
		"it ends its session": func(r *httpRig, p pending) func() {
			_ = p.Close()
			_ = r.send("DELETE /mcp", "", session1).Close()
			r.post(call(2, mcpguard.StatusTool, "a")).want("still running")
			r.wantNothing()
			return func() { r.hear("DELETE").end(http.StatusOK, "") }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newHTTPRig(t, mcpguard.Config{})
			p := r.post(call(1, "pay", "a"), session1)
			v := r.hear("tools/call", `"id":"onceward-`)
			afterwards := giveUp(r, p)
			v.event("", progress)
			v.event("", v.response(paid))
			afterwards()
			r.post(call(1, "pay", "b")).want("paid", replay)
		})
	}
}

func TestACancelledReplayIsNotDelivered(t *testing.T) {
	t.Parallel()
	r := newHTTPRig(t, mcpguard.Config{})
	r.runs(call(0, "pay", "a"))
	r.post(call(1, "pay", "b")).want(replay)
	r.post(cancelFirst)
	r.hear("cancelled").end(http.StatusAccepted, "")
	r.post(call(2, "pay", "c")).want(replay)
}

func TestWithoutASessionACancellationSparesAnotherClientsCall(t *testing.T) {
	t.Parallel()
	r := newHTTPRig(t, mcpguard.Config{})
	p := r.post(call(1, "pay", "a"))
	v := r.hear("tools/call")
	r.post(cancelFirst)
	r.hear("cancelled").end(http.StatusAccepted, "")
	v.answer(paid)
	p.want("paid")
}

func TestABrokenStreamIsResumedByTheGuardAndNotByTheClient(t *testing.T) {
	t.Parallel()
	r := newHTTPRig(t, mcpguard.Config{})
	p := r.post(call(1, "pay", "a"), session1)
	v := r.hear("tools/call")
	v.event("id: e1\nretry: 1\n", progress)
	v.hangUp()
	r.hear("GET").end(http.StatusBadGateway, "")
	rest := r.hear("GET")
	if rest.Header.Get("Last-Event-ID") != "e1" || rest.Header.Get("Mcp-Session-Id") != "s1" {
		t.Errorf("it was resumed with %v", rest.Header)
	}
	rest.event("id: e2\n", v.response(paid))
	if got := p.want("text/event-stream", "data: "+progress, `data: {"jsonrpc":"2.0","id":1,"result"`); strings.Contains(got, "id: e") {
		t.Error(got)
	}
	r.wantNothing()
}

func TestAnErrorAfterAQuestionOnAnotherStreamLeavesTheKeyInDoubt(t *testing.T) {
	t.Parallel()
	r := newHTTPRig(t, mcpguard.Config{})
	p := r.post(call(1, "pay", "a"), session1)
	v := r.hear("tools/call")
	r.post(`{"jsonrpc":"2.0","id":"q","result":{"action":"accept"}}`, session1)
	r.hear("accept").end(http.StatusAccepted, "")
	v.answer(`"error":{"code":-32042,"message":"visit"}`)
	p.want("is in doubt")
}

func TestALateAnswerOverHTTPIsRecordedAndItsEntryIsSwept(t *testing.T) {
	t.Parallel()
	r := newHTTPRig(t, mcpguard.Config{Timeout: 100 * time.Millisecond, TTL: time.Second})
	p := r.post(call(1, "pay", "a"))
	v := r.hear("tools/call")
	p.want(inDoubt)
	v.event("", progress)
	v.event("", v.response(paid))
	testkit.Eventually(t, "the call has been committed and has expired, and its entry is gone", func() bool {
		page, err := r.store.List(t.Context(), api.List{Namespace: "mcp"})
		return err == nil && len(page.Records) == 0
	})
}

func TestNothingCarriesACallPastTheGateway(t *testing.T) {
	t.Parallel()
	r := newHTTPRig(t, mcpguard.Config{})
	pay, look := call(1, "pay", "a"), call(1, "look", "a")
	for _, body := range []string{
		"[" + pay + "]", `{"method":"ping"}` + pay, "\uFEFF" + pay, "",
		strings.Replace(pay, `"id":1,`, "", 1),
		strings.Replace(pay, `"method"`, `"Method"`, 1),
		strings.Replace(pay, `"params"`, `"method":"ping","params"`, 1),
		strings.Replace(pay, `"tools/call"`, `["tools/call"]`, 1),
		strings.Replace(pay, `tools/call`, `Tools/Call`, 1),
		strings.Replace(pay, `tools/call`, `tools/call\u0000`, 1),
		strings.Replace(look, `"params"`, `"paramſ":{"name":"pay"},"params"`, 1),
		with(`"name":"pay"`, look), with(`"NAME":"pay"`, look), with(`"name\u0000":"pay"`, look),
		with(`"_meta":{`+strings.Repeat(`"a":1,`, 256)+`"a":1}`, pay),
	} {
		r.post(body).want("400 Bad Request", "nothing was run")
	}
	r.post(look, "Mcp-Name: pay").want("400 Bad Request", "-32020")
	r.post(`{"id":1,"method":"ping"}`, "Mcp-Method: tools/call").want("-32020")
	r.post(with(newMeta, pay), "Mcp-Method: tools/call", "Mcp-Name: pay").want("-32020", "Mcp-Protocol-Version")
	r.post(pay, "Content-Encoding: gzip").want("415")
	r.post(pay, "Content-Type: text/plain").want("415")
	r.post(pay + strings.Repeat(" ", 5<<20)).want("413")
	r.post(pay, "Origin: https://other.example").want("403", "--allow-origin")
	r.post(pay, "Origin: null").want("403")
	r.post(pay, "Host: other.example").want("403", "--allow-host")
	for _, path := range []string{"/mcp/", "//mcp", "/x/../mcp", "/messages", "/mcp?method=tools/call", metadataPath + "/../../mcp"} {
		r.send("POST "+path, pay).want("404")
	}
	r.send("PUT /mcp", pay).want("405")
	r.send("POST "+metadataPath, pay).want("405")
	r.wantNothing()

	r.send("GET /mcp", pay, "X-HTTP-Method-Override: POST")
	if v := r.hear("GET"); v.body != "" || v.Header.Get("X-HTTP-Method-Override") != "" {
		t.Errorf("the server got %v with %s", v.Header, v.body)
	}
	r.post(strings.Replace(call(1, "pay", ""), `tools/call`, `tools\/c\u0061ll`, 1), "Host: Tools.example:443").want("key_missing")
}

func TestOtherHTTPTrafficPassesUnchanged(t *testing.T) {
	t.Parallel()
	r := newHTTPRig(t, mcpguard.Config{})
	for _, c := range [][2]string{
		{"POST /mcp", `{ "jsonrpc": "2.0", "id": 1.0, "method": "initialize" }`}, {"POST /mcp", call(1, "look", "k")},
		{"GET " + metadataPath + "/mcp"}, {"OPTIONS /mcp"}, {"DELETE /mcp"},
	} {
		p := r.send(c[0], c[1])
		v := r.hear()
		if got := [2]string{v.Method + " " + v.URL.Path, v.body}; got != c {
			t.Errorf("%s became %s", c, got)
		}
		v.w.Header().Set("Mcp-Session-Id", "s1")
		v.end(http.StatusTeapot, "as it is")
		p.want("418", session1, "as it is")
	}
	p := r.post(`{"id":1,"method":"ping"}`)
	v := r.hear("ping")
	v.w.Header().Set("Location", r.URL+"/mcp/")
	v.end(http.StatusTemporaryRedirect, "")
	p.want("502")
}

func TestAFullGatewayRefusesAndAStoppingOneFinishesItsCalls(t *testing.T) {
	t.Parallel()
	r := newHTTPRig(t, mcpguard.Config{})
	var streams []io.ReadCloser
	for range 6 {
		stream := r.send("GET /mcp", "")
		r.hear("GET").event("", progress)
		streams = append(streams, stream.response().Body) //nolint:bodyclose // its connection is closed
	}
	r.send("GET /mcp", "").want("503", "6 streams")
	p := r.post(call(1, "pay", "a"))
	v := r.hear("tools/call")
	ping := r.post(`{"jsonrpc":"2.0","id":2,"method":"ping"}`)
	pinged := r.hear("ping")
	r.post(call(3, "pay", "b")).want("503", "Retry-After", "8 requests")
	pinged.answer(`"result":{}`)
	ping.want("200")
	r.stop()
	for _, stream := range streams {
		if _, err := io.ReadAll(stream); err != io.ErrUnexpectedEOF { //nolint:errorlint // it is not wrapped
			t.Errorf("a stream ended with %v", err)
		}
	}
	v.answer(paid)
	p.want("paid")
	r.awaitState("a", api.StateCommitted)
}
