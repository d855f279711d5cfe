package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/testing/testkit"
)

// An operator starts from what a customer can quote: the account, and the key or the order.
func TestAnOperatorFindsAndSettlesAKeyAsItsCallerSentIt(t *testing.T) {
	t.Parallel()
	for header, value := range map[string]string{"X-Account-Id": "acct_1", "Authorization": "Bearer abc"} {
		service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGatewayTimeout) }))
		defer service.Close()
		addrs, dir := testkit.Addresses(t, 2), t.TempDir()
		proxy := testkit.Start(t, binary, "proxy", "--listen", addrs[0], "--metrics-listen", addrs[1], "--upstream", service.URL, "--data", dir,
			"--namespace", "shop", "--scope-header", header, "--step-route", "POST /orders/{id}/pay", "--note-from", "/cents,X-Till")
		testkit.Eventually(t, "the proxy listens", func() bool { return strings.Contains(proxy.Output(), "is listening") })
		pay := func(caller, order, key, want string) {
			t.Helper()
			r, _ := http.NewRequest(http.MethodPost, "http://"+addrs[0]+"/orders/"+order+"/pay", strings.NewReader(`{"cents":4200}`))
			r.Header = http.Header{header: {caller}, "X-Till": {"3"}}
			if key != "" {
				r.Header.Set("Idempotency-Key", key)
			}
			resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(r)
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			if body, _ := io.ReadAll(resp.Body); !strings.HasPrefix(resp.Status[:4]+string(body), want) {
				t.Fatalf("got %s %s, want %s", resp.Status, body, want)
			}
		}
		pay(value, "7", "k", "504")
		pay(value, "8", "", "504")
		pay(value+"2", "9", "k", "504")
		pay(value, "7", "k", "409")

		want := func(pattern string, args ...string) string {
			t.Helper()
			p := testkit.Start(t, binary, append(args, "--data", dir, "--namespace", "shop")...)
			if code := p.Wait(); code != 0 || !regexp.MustCompile(pattern).MatchString(p.Output()) {
				t.Fatalf("%v exited with %d, and printed nothing like %q", args, code, pattern)
			}
			return strings.TrimSpace(p.Output())
		}
		scope := "--scope=" + strings.ToLower(header) + ": " + value
		want(`absent(?s:.*)give --scope`, "lookup", "k")
		want(`/k\n(?s:.*)in_doubt(?s:.*)"/cents\\":4200,\\"X-Till\\":\\"3`, "lookup", "k", scope)
		minted := want(`^onceward_`, "lookup", "--step", "/orders/8/pay", scope, "--field", "key")
		want("in_doubt", "lookup", minted, scope)
		want("absent", "lookup", minted, scope+"2")
		want(`\ANAMESPACE.*\n.*orders/7.*\n.*orders/8.*\n\z`, "list", scope)
		want(`\ANAMESPACE.*\n.*orders/7.*\n\z`, "list", scope, "--oldest-first", "--limit", "1")
		want(`\ANAMESPACE.*\n.*orders/9.*\n\z`, "list", scope+"2", "--prefix", "k")
		token := want(`^\d+`, "lookup", "k", scope, "--field", "token")
		want("committed", "resolve", "k", scope, "--token", token, "--failed", "--result", "declined")
		want("resolved as failed", "history", "k", scope)
		pay(value, "7", "k", "422 declined")
		pay(value, "7", "another card", "504")

		awaitMetrics(t, addrs[1], `guard_runs_total.namespace="shop". 4`, `guard_doubts_total.* 4`, `guard_replays_total.* 1`,
			`guard_refusals_total.code="in_doubt",.* 1`, `guard_refusals_total.code="mismatch",.* 0`, `guard_reconciler_answers_total.*"done". 0`)
	}
}
