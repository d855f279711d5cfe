package proxy

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/onceward/onceward/api/oncehttp"
)

func FuzzParsePolicy(f *testing.F) {
	for _, text := range []string{"503 = Not-Run, 4XX=in_doubt,", "402=final 5xx=done", "2xx=not_run", "503=done,503=final"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		policy, err := ParsePolicy([]string{text}, oncehttp.DefaultPolicy)
		if err != nil {
			return
		}
		for status := 200; status < 600; status++ {
			got, digits := policy(status), strconv.Itoa(status)
			named := strings.Contains(text, digits) || strings.Contains(strings.ToLower(text), digits[:1]+"xx") && !slices.Contains(timeoutStatuses, status)
			if named && got != oncehttp.Unclear && got.UnmarshalText([]byte(got)) != nil || status < 300 && got == oncehttp.NotRun || !named && got != oncehttp.DefaultPolicy(status) {
				t.Fatalf("%d is %q", status, got)
			}
		}
	})
}

func FuzzParseUpstream(f *testing.F) {
	for _, text := range []string{"localhost:8080", " HTTPS://pay.test/v1/%2F ", "[::1]:80", ":8080", "http://me@pay.test?a#b"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		u, err := ParseUpstream(text)
		if err != nil {
			return
		}
		if u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" {
			t.Fatalf("got %#v", u)
		}
		if again, err := ParseUpstream(u.String()); err != nil || again.String() != u.String() {
			t.Fatalf("%s came back as %v, %v", u, again, err)
		}
	})
}

func FuzzARouteMatchesItsOwnPath(f *testing.F) {
	f.Add(" post  /Orders/{id}/pay/ ", "a/b")
	f.Add("/%41/./é/{a}/{b}", "\xff")
	f.Add("/İade/{id}", "7")
	f.Add("/orders/:id", "7")
	f.Fuzz(func(t *testing.T, route, id string) {
		steps, err := ParseSteps([]string{route}, []string{"POST"}, "")
		if err != nil || strings.Contains(strings.ToLower(route), "%2e") { // unescaped, a dot may make another path
			return
		}
		stepOf := func(escapedPath string) string {
			u, err := url.ParseRequestURI(escapedPath)
			if err != nil {
				t.Fatal(err)
			}
			step, _ := steps.Of(&http.Request{Method: "POST", URL: u})
			return step
		}
		words := strings.Fields(route)
		segments := segmentsOf(words[len(words)-1])
		for i, segment := range segments {
			if segments[i] = url.PathEscape(unescaped(segment)); segment[0] == '{' {
				segments[i] = url.PathEscape("_" + id)
			}
		}
		target := "/" + strings.Join(segments, "/")
		if step := stepOf(target); step == "" || stepOf(step) != step {
			t.Fatalf("the step of %s is %q", target, step)
		}
	})
}
