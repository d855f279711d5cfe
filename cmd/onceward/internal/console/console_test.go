package console

import (
	"cmp"
	"fmt"
	"html"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/access"
	"github.com/onceward/onceward/api/client"
	"github.com/onceward/onceward/api/server"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/engine/oncetest"
	"github.com/onceward/onceward/internal/base/names"
	"github.com/onceward/onceward/internal/base/scopes"
	"github.com/onceward/onceward/internal/testing/testkit"
)

var admin = access.Grant{Name: "on-call", Role: access.Admin, AllNamespaces: true}

// rig is a console on a server that takes tokens. Its store is the server's own, and needs none.
type rig struct {
	*testing.T
	store *api.Store
	link  string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newRig(t *testing.T, grant access.Grant) rig {
	t.Parallel()
	registry := prometheus.NewRegistry()
	store := must(engine.Open(t.TempDir(), engine.Options{Metrics: registry}))
	node := httptest.NewServer(server.New(store, server.Options{Metrics: registry, Authenticate: func(string) (access.Grant, bool) { return grant, true }}))
	target := Target{Store: must(client.Dial([]string{node.URL}, client.Options{AccessToken: "any", Timeout: testkit.Timeout}))}
	target.AddServer(node.URL, target.Store)
	link, stop := Start(target, must(net.Listen("tcp", "127.0.0.1:0")), slog.Default())
	t.Cleanup(func() {
		err := cmp.Or(stop(), target.Store.Close())
		node.Close()
		if err := cmp.Or(err, store.Close()); err != nil {
			t.Error(err)
		}
	})
	return rig{t, store, link}
}

// doubt puts the keys in doubt, in that order.
func (r rig) doubt(namespace string, keys ...string) {
	for chunk := range slices.Chunk(keys, max(len(keys)/10, 1)) {
		var claims, abandons []api.Op
		for _, key := range chunk {
			claims = append(claims, api.Claim{Namespace: namespace, Key: key, Step: "step of " + key})
		}
		for _, a := range must(r.store.Batch(r.Context(), claims...)) {
			abandons = append(abandons, api.Abandon{Namespace: namespace, Key: a.Record.Key, Token: a.Record.Token, Note: "seen to time out"})
		}
		must(r.store.Batch(r.Context(), abandons...))
	}
}

func (r rig) record(key string) api.Record {
	return must(r.store.Lookup(r.Context(), api.Lookup{Key: key})).Record
}

func read(response *http.Response, err error) string {
	defer must(response, err).Body.Close()
	return string(must(io.ReadAll(response.Body)))
}

func (r rig) get(path string) string { return read(http.Get(r.link + path)) }

func (r rig) post(path string, form url.Values) string {
	return read(http.PostForm(r.link+path, form))
}

func (r rig) has(page string, texts ...string) {
	r.Helper()
	for _, text := range texts {
		if unwanted, ok := strings.CutPrefix(text, "!"); strings.Contains(html.UnescapeString(page), unwanted) == ok {
			r.Fatalf("want %q in:\n%s", text, page)
		}
	}
}

func all(pattern, page string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(page, -1) {
		found = append(found, html.UnescapeString(match[1]))
	}
	return found
}

func tickets(page string) []string { return all(`name="ticket" value="([^"]+)"`, page) }
func keysIn(page string) []string  { return all(`href="key\?[^"]+">([^<]+)<`, page) }

func TestOnlyTheLinkFromThisSiteIsServed(t *testing.T) {
	r := newRig(t, admin)
	r.doubt("", "k")
	form := url.Values{"action": {"did_not_run"}, "reason": {"no"}, "confirm": {"yes"}, "ticket": tickets(r.get("doubt"))}
	link := must(url.Parse(r.link))
	for name, change := range map[string]func(*http.Request){
		"no secret":       func(q *http.Request) { q.URL.Path = "/change" },
		"a longer secret": func(q *http.Request) { q.URL.Path = strings.TrimSuffix(link.Path, "/") + "A/change" },
		"another name":    func(q *http.Request) { q.Host = "rebound.test:" + link.Port() },
		"another site":    func(q *http.Request) { q.Header.Set("Sec-Fetch-Site", "cross-site") },
		"another port":    func(q *http.Request) { q.Header.Set("Sec-Fetch-Site", "same-site") },
		"an old browser":  func(q *http.Request) { q.Header.Set("Origin", "http://other.test") },
	} {
		request := must(http.NewRequest(http.MethodPost, r.link+"change", strings.NewReader(form.Encode())))
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		change(request)
		response, err := http.DefaultClient.Do(request)
		if read(response, err); response.StatusCode != http.StatusForbidden || response.Header.Get("Content-Security-Policy") != policy {
			t.Errorf("%s: %s", name, response.Status)
		}
	}
	r.has(r.get("doubt"), "1–1 of 1")
	r.has(r.post("change", form), "Done")
	r.has(read(http.Get(strings.TrimSuffix(r.link, "/"))), "Overview")
}

func TestALongQueueIsOldestFirstAndDropsWhatIsSettled(t *testing.T) {
	r := newRig(t, admin)
	var want []string
	for block := 9; block >= 0; block-- { // The oldest have the last names.
		for i := range 120 {
			want = append(want, fmt.Sprintf("%d-%03d", block, i))
		}
	}
	r.doubt("", want...)
	for _, from := range []int{0, 100, 1100} {
		if got := keysIn(r.get(fmt.Sprint("doubt?page=", from/100+1))); !slices.Equal(got, want[from:from+100]) {
			t.Fatalf("from %d: %v", from, got)
		}
	}
	r.has(r.post("change", url.Values{"action": {"ran"}, "reason": {"seen"}, "confirm": {"yes"}, "ticket": tickets(r.get("doubt"))[:60]}), "Done")
	if page := r.get("doubt"); !slices.Equal(keysIn(page), want[60:160]) || !strings.Contains(page, "of 1,140") {
		t.Fatal(page)
	}
	var releases []api.Op
	for _, key := range want[60:1050] {
		releases = append(releases, api.Release{Key: key, Token: r.record(key).Token})
	}
	must(r.store.Batch(t.Context(), releases...))
	r.has(r.get("doubt"), "1–100 of 150", want[1050])
	r.has(r.get("doubt?page=99"), "101–150 of 150", "Older", "!Newer")
	r.has(r.get("doubt?prefix=+0-11"), "of 10,")
	r.has(r.get("doubt?namespace=Default"), "check its spelling")
	r.has(r.get("doubt?older=1d"), "No key in doubt matches")
	r.has(r.get("doubt?older=yesterday"), "write a duration", `value="yesterday"`)
}

func TestAMistakeChangesNothingAndKeepsWhatWasTyped(t *testing.T) {
	r := newRig(t, admin)
	r.doubt("", "k")
	form := url.Values{"action": {"ran"}, "confirm": {"yes"}, "ticket": tickets(r.get("doubt"))}
	for _, c := range []struct{ reason, result, want string }{
		{" ", "paid", "Give a reason"},
		{strings.Repeat("é", 500), "paid", "the limit is 900"},
		{"seen", `{"id":`, "starts like JSON"},
		{"seen", `{"http_status":7}`, "not the status of a response"},
	} {
		form["reason"], form["result"] = []string{c.reason}, []string{c.result}
		r.has(r.post("change", form), c.want, `value="`+c.reason+`"`, c.result+"</textarea>")
	}
	r.has(r.post("change", url.Values{"action": {"failed"}, "reason": {"x"}, "raw": {"on"}, "confirm": {"yes"}, "ticket": form["ticket"]}),
		"only by its result", "exactly the bytes")
	if got := r.record("k"); got.Attempts != 1 {
		t.Fatalf("%+v", got)
	}
	form.Set("result", "line 1\r\nline 2")
	r.has(r.post("change", form), "Done")
	r.has(r.post("change", form), "Done", "already")
	if got := string(r.record("k").Result); got != `{"onceward":1,"value":"line 1\nline 2"}` {
		t.Fatal(got)
	}
	r.has(r.get("key?key=k"), "by on-call", "resolved as ran: seen", "!line 1")
}

func TestReopeningAndRedactingRefuseAKeyThatHasChanged(t *testing.T) {
	r := newRig(t, admin)
	must(r.store.Mark(t.Context(), api.Mark{Key: "k", Result: []byte("first")}))
	form := url.Values{"action": {"reopen"}, "reason": {"wrong"}, "confirm": {"yes"}, "ticket": tickets(r.get("key?key=k"))}
	r.has(r.post("change", form), "Done")
	r.has(r.post("change", form), "Done", "already")
	must(r.store.Mark(t.Context(), api.Mark{Key: "k", Result: []byte("second")}))
	for _, action := range []string{"reopen", "redact"} {
		form.Set("action", action)
		r.has(r.post("change", form), "has changed since it was shown")
	}
	r.has(r.get("key?key=k&result"), "second")
	form["ticket"] = tickets(r.get("key?key=k"))
	r.has(r.post("change", form), "Done")
	r.has(r.get("key?key=k&result"), "has been erased", "!second")
}

func TestAPageSaysWhenAnotherKeyDecidesWhatARetryGets(t *testing.T) {
	r := newRig(t, admin)
	r.doubt("", "first")
	must(r.store.Release(t.Context(), api.Release{Key: "first", Token: r.record("first").Token}))
	r.has(r.get("key?key=first"), "A retry will run it")
	must(r.store.Mark(t.Context(), api.Mark{Key: "second", Step: "step of first"}))
	must(r.store.Mark(t.Context(), api.Mark{Key: "copy", Note: names.CopyOf + "second"}))
	r.has(r.get("key?key=first"), "has since gone to", ">second<", "!A retry will run it")
	r.has(r.post("change", url.Values{"action": {"reopen"}, "ticket": tickets(r.get("key?key=copy"))}), "a copy of the result of", "!a retry will run")
	r.has(r.post("change", url.Values{"action": {"redact"}, "confirm": {""}, "ticket": tickets(r.get("key?key=second"))}), "Done")
	r.has(r.get("key?key=copy&result"), "has been erased")
}

func TestAChangeThatGotNoAnswerIsNeverSaidToHaveDoneNothing(t *testing.T) {
	store := oncetest.Open(t)
	link, stop := Start(OfDirectory("dir", store.Store, prometheus.NewRegistry()), must(net.Listen("tcp", "127.0.0.1:0")), slog.Default())
	defer func() { _ = stop() }()
	r := rig{t, store.Store, link}
	r.doubt("", "k")
	form := url.Values{"action": {"did_not_run"}, "reason": {"no trace"}, "confirm": {"yes"}, "ticket": tickets(r.get("doubt"))}
	store.LoseNextReply(api.Release{})
	r.has(r.post("change", form), "may have been made", `name="unsure"`, "may still arrive")
	form.Set("unsure", "")
	reconnect := store.Disconnect()
	r.has(r.post("change", form), "may have been made", "!Nothing was changed")
	reconnect()
	r.has(r.post("change", form), "Done", "A retry will run the effect")
}

func TestAKeyIsFoundByWhatAnOperatorHas(t *testing.T) {
	r := newRig(t, admin)
	scoped := scopes.PrefixesOf("X-Account: 42\nAuthorization: hunter2")
	mine := scoped[len(scoped)-1] + "pay-1"
	r.doubt("a", "pay-1", "pay-10")
	r.doubt("b", mine, scopes.Prefix("other")+"pay-1", "all/ship-1")
	done := must(r.store.Mark(t.Context(), api.Mark{Namespace: "b", Key: "done", Step: scoped[len(scoped)-1] + "order-7"})).Record
	for _, c := range []struct {
		text, namespace, scope string
		want                   []string
	}{
		{text: " pay-1 ", want: []string{"pay-1", "pay-10"}},
		{text: "pay-1", namespace: "b"},
		{text: `"pay-10",`, want: []string{"pay-10"}},
		{text: "step of pay-10", want: []string{"pay-10"}},
		{text: "ship-1", want: []string{"all/ship-1"}},
		{text: strings.ToUpper(downstreamKey(done)), want: []string{"done"}},
		{text: "pay-1", scope: "x-account: 42\r\nAuthorization: hunter2\r\n", want: []string{mine}},
		{text: "order-7", scope: "X-Account: 42\nAuthorization: hunter2", want: []string{"done"}},
	} {
		page := r.post("find", url.Values{"text": {c.text}, "namespace": {c.namespace}, "scope": {c.scope}})
		r.has(page, "!hunter2") // The page has its own link.
		if got := slices.DeleteFunc(keysIn(page), func(s string) bool { return strings.HasPrefix(s, "See") }); !slices.Equal(got, c.want) {
			t.Errorf("%+v: %v", c, got)
		}
	}
}

func TestALimitedReaderSeesItsNamespacesAndIsOfferedNoChange(t *testing.T) {
	r := newRig(t, access.Grant{Name: "viewer", Role: access.Read, Namespaces: []string{"default", "a"}})
	r.doubt("", "first")
	r.doubt("a", "second")
	r.doubt("foreign", "third")
	for _, path := range []string{"doubt", "find?text="} {
		r.has(r.get(path), "Read-only", "first", "second", "!third", "!Ran…")
	}
	r.has(r.get("namespaces"), "default", "!foreign")
	r.has(r.get("key?key=first"), "It may have run", "!Redact…")
	r.has(r.get("key?namespace=foreign&key=third"), "You may not see this")
	ticket := must(ticketOf(r.record("first"), time.Now()))
	r.has(r.post("change", url.Values{"action": {"ran"}, "reason": {"x"}, "confirm": {"yes"}, "ticket": {ticket}}), "this needs write", "!Done")
}

func TestTheOverviewCountsDuplicatesAndNamespacesShowTheirLimits(t *testing.T) {
	r := newRig(t, admin)
	r.has(r.get(""), "All is well")
	r.has(r.get("namespaces"), "no namespace yet")
	r.doubt("a", "k")
	for range 3 {
		must(r.store.Claim(t.Context(), api.Claim{Namespace: "a", Key: "k", Step: "step of k"}))
	}
	testkit.Eventually(t, "the tiles are up to date", func() bool {
		return slices.Equal(all(`<strong>([^<]*)<`, r.get("")), []string{"1", "0", "3"})
	})
	must(r.store.Admin().SetPolicy(t.Context(), api.SetPolicy{Namespace: "a", MaxOpen: new(int64(1))}))
	r.has(r.get("namespaces"), "1 of 1", ">full<")
}
