package reconciler

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/guard/verdict"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// ask returns the verdict with its result, and the error's text.
func ask(ctx context.Context, r Reconciler) (found, reason string) {
	result, err := r.Find(ctx, api.Record{Namespace: "http", Key: "a0", Note: "n\n", CreatedAt: time.Unix(1, 0), InDoubtSince: time.Unix(1, 5e8)})
	if err != nil {
		reason = err.Error()
	}
	return strings.TrimSpace(Name(verdict.Of(err)) + " " + string(result)), reason
}

func TestOnlyAWellFormedAnswerIsAVerdict(t *testing.T) {
	for answer, want := range map[string]string{
		`{"verdict":"done","result":{ "id": 9007199254740993 }}`: `done {"id":9007199254740993}`,
		`{"verdict":"done","result":{}}`:                         `done {}`,
		`{"verdict":"done","result":false}`:                      `done false`,
		`{"verdict":"done","result":null}`:                       "done",
		"\ufeff{\r\n\"verdict\": \"Done\"\r\n}\r\n":              "done",
		`{"verdict":"final","result":"declined"}`:                `final "declined"`,
		`{"verdict":"not_run"}`:                                  "not_run",
		`{"verdict":"not-run","result":null}`:                    "not_run",
		`{"verdict":"unknown"}`:                                  "unknown",

		``: "unknown", `null`: "unknown", `{}`: "unknown", `"not_run"`: "unknown", `<html>`: "unknown", `{"verdict":"not_run"`: "unknown",
		`{"verdict":"transient"}`:                                                       "unknown",
		`{"verdict":"done","verdict":"not_run"}`:                                        "unknown",
		`{"verdict":"not_run"}{"verdict":"done"}`:                                       "unknown",
		`{"verdict":"not_run","result":"secret"}`:                                       "unknown",
		`{"verdict":"not_run","error":"secret"}`:                                        "unknown",
		`{"verdict":"done","result":" "}`:                                               "unknown",
		`{"verdict":"done","result":{"http_status":201,"body":{"id":"secret"}}}`:        "unknown",
		`{"verdict":"done","result":"` + strings.Repeat("x", api.MaxResultBytes) + `"}`: "unknown",
	} {
		got, reason := ask(t.Context(), func(context.Context, []byte) ([]byte, error) { return []byte(answer), nil })
		if got != want || strings.Contains(reason, "secret") {
			t.Errorf("%.100s: got %.100s, %s; want %s", answer, got, reason, want)
		}
	}
}

const (
	theQuestion = `{"namespace":"http","key":"a0","step":"","note":"n\n","downstream_key":"bc0fbf55610bc3ad7cc955fbedd6b74a","created_at":"1970-01-01T00:00:01.000000Z","in_doubt_since":"1970-01-01T00:00:01.500000Z"}` + "\n"
	notRun      = `{"verdict":"not_run"}`
)

func TestAtURL(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		question, _ := io.ReadAll(r.Body)
		if user, password, _ := r.BasicAuth(); string(question) != theQuestion || user+password != "opsecret" {
			t.Errorf("%s asked %s", user, question)
		}
		switch r.URL.Path {
		case "/moved":
			w.Header().Set("Location", "/")
			w.WriteHeader(http.StatusTemporaryRedirect)
		case "/missing":
			w.WriteHeader(http.StatusNotFound)
		case "/broken":
			panic(http.ErrAbortHandler)
		case "/short":
			w.Header().Set("Content-Length", "99")
		case "/long":
			_, _ = io.WriteString(w, strings.Repeat(" ", maxAnswerBytes))
		}
		_, _ = io.WriteString(w, notRun)
	}))
	defer server.Close()
	for path, want := range map[string]string{"/": "not_run", "/moved": "unknown", "/missing": "unknown", "/broken": "unknown", "/short": "unknown", "/long": "unknown"} {
		u, err := ParseURL("op:secret@" + server.Listener.Addr().String() + path + "?key=secret")
		if err != nil {
			t.Fatal(err)
		}
		if got, reason := ask(t.Context(), AtURL(u)); got != want || strings.Contains(reason, "secret") {
			t.Errorf("%s: got %s, %s", path, got, reason)
		}
	}
}

func TestCommand(t *testing.T) {
	dir := t.TempDir()
	shell := func(script string) Reconciler {
		return Command([]string{"sh", "-c", `cd "$0"; ` + script, dir, notRun}, os.Environ(), io.Discard)
	}
	for script, want := range map[string]string{`cat >asked; echo "$1"`: "not_run", `echo "$1"; exit 1`: "unknown", `yes`: "unknown", `true`: "unknown"} {
		if got, reason := ask(t.Context(), shell(script)); got != want {
			t.Errorf("%s: got %s, %s", script, got, reason)
		}
	}
	if asked, _ := os.ReadFile(filepath.Join(dir, "asked")); string(asked) != theQuestion {
		t.Errorf("it was asked %s", asked)
	}

	// The command's standard error is copied until all of its processes have gone.
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		testkit.Eventually(t, "it has a child", func() bool { _, err := os.Stat(filepath.Join(dir, "forked")); return err == nil })
	}()
	if got, reason := ask(ctx, shell(`echo "$1"; sleep 1000 & touch forked; wait`)); got != "unknown" {
		t.Errorf("after a timeout: got %s, %s", got, reason)
	}
}
