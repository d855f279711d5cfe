package proxy

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/onceward/onceward/api/oncehttp"
)

func TestAPolicyIsExceptionsToTheDefault(t *testing.T) {
	t.Parallel()
	policy, err := ParsePolicy([]string{"503 = Not-Run, 4XX=in_doubt,", "402=final 402=final 5xx=final"}, oncehttp.DefaultPolicy)
	if err != nil {
		t.Fatal(err)
	}
	for status, want := range map[int]oncehttp.Verdict{
		200: oncehttp.Done, 402: oncehttp.Final, 429: oncehttp.InDoubt, 500: oncehttp.Final, 504: oncehttp.InDoubt, 503: oncehttp.NotRun,
	} {
		if got := policy(status); got != want {
			t.Errorf("%d is %s", status, got)
		}
	}
	for text, mention := range map[string]string{
		"503": "STATUS=VERDICT", "502,503=not_run": "STATUS=VERDICT", "5x=done": "STATUS=VERDICT",
		"2xx=not_run": "a success", "503=retry": "not_run", "503=done,503=final": "both",
	} {
		if _, err := ParsePolicy([]string{text}, oncehttp.DefaultPolicy); err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestSpellingsOfAPathAreOneStep(t *testing.T) {
	t.Parallel()
	steps, err := ParseSteps([]string{" post  /orders/{id}/pay/ ", "/"}, []string{"POST"}, "Step")
	if err != nil {
		t.Fatal(err)
	}
	for route, want := range map[string]string{
		"POST /orders/7/pay":        "/orders/7/pay",
		"POST /orders/7/pay/?try=2": "/orders/7/pay",
		"POST /orders//%37/./pay":   "/orders/7/pay",
		"POST /orders/a%2fb/pay":    "/orders/a%2Fb/pay",
		"POST /orders/%00/pay":      "/orders/%00/pay",
		"POST /Orders/Ab/PAY":       "/orders/Ab/pay",
		"POST /":                    "/",
		"PATCH /orders/7/pay":       "from the header",
		"POST /orders/7":            "from the header",
	} {
		method, target, _ := strings.Cut(route, " ")
		r := httptest.NewRequest(method, target, nil)
		r.Header.Set("Step", "from the header")
		if got, err := steps.Of(r); got != want || err != nil {
			t.Errorf("%s: got %q, %v", route, got, err)
		}
	}
}

func TestARouteThatWouldMatchNothingIsRefused(t *testing.T) {
	t.Parallel()
	for _, route := range []string{"", "orders/{id}", "/orders/:id", "/orders/*/pay", "/orders/[id]", "/orders/$id", "/orders/<id>", "/orders/{id:int}", "/orders/{id", "PSOT /pay", "/pay?x=1", "/a,/b", "POST /a POST /b"} {
		if _, err := ParseSteps([]string{route}, []string{"POST"}, ""); err == nil {
			t.Errorf("%q is accepted", route)
		}
	}
}

func TestAnUpstreamIsAURLOrAHostAndPort(t *testing.T) {
	t.Parallel()
	for text, valid := range map[string]bool{
		"localhost:8080": true, "HTTPS://pay.test/v1/": true, "[::1]:80": true,
		"8080": false, ":8080": false, "localhost:99999": false, "ftp://pay.test": false, "http://me:secret@pay.test": false,
	} {
		if _, err := ParseUpstream(" " + text + " "); (err == nil) != valid {
			t.Errorf("%q: %v", text, err)
		}
	}
}
