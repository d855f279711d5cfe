package mcpwrap

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/testing/testkit"
)

const challenge = `Bearer resource_metadata="https://tools.example/.well-known/oauth-protected-resource/mcp"`

// upstream is an HTTP server that lists its tools by itself, and hands every other request to the
// test. It refuses the token "bad", shows the token "reader" only one tool, and has forgotten the
// session "expired".
type upstream struct {
	*testing.T
	*httptest.Server
	endpoint *url.URL
	visits   chan *visit
}

// visit is a request that waits for the test to answer it.
type visit struct {
	*http.Request
	w    http.ResponseWriter
	body string
	done chan struct{}
}

func newUpstream(t *testing.T) *upstream {
	u := &upstream{T: t, visits: make(chan *visit, 100)}
	u.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		v := &visit{r, w, string(body), make(chan struct{})}
		w.Header().Set("Access-Control-Allow-Origin", r.Header.Get("Origin"))
		switch token := r.Header.Get("Authorization"); {
		case token == "Bearer bad":
			w.Header().Set("WWW-Authenticate", challenge)
			v.end(http.StatusUnauthorized, "who are you?")
		case r.Header.Get("Mcp-Session-Id") == "expired":
			v.end(http.StatusNotFound, "")
		case strings.Contains(v.body, "tools/list") && token == "Bearer reader":
			v.answer(`"result":{"tools":[` + look + `]}`)
		case strings.Contains(v.body, "tools/list"):
			v.answer(tools)
		default:
			u.visits <- v
		}
		select {
		case <-v.done:
		case <-t.Context().Done():
		}
	}))
	t.Cleanup(u.Close)
	u.endpoint, _ = url.Parse(u.URL + "/mcp")
	return u
}

// hear returns the next request, whose method and body together must have each of these parts.
func (u *upstream) hear(parts ...string) *visit {
	u.Helper()
	select {
	case v := <-u.visits:
		wantParts(u.T, v.Method+" "+v.body, parts...)
		return v
	case <-time.After(testkit.Timeout):
		u.Fatalf("the server got no request with %s", parts)
		return nil
	}
}

func (u *upstream) wantNothing() {
	u.Helper()
	if len(u.visits) > 0 {
		v := <-u.visits
		u.Fatalf("the server got %s %s", v.Method, v.body)
	}
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("got %.1000s; want %s", text, part)
		}
	}
}

// response returns a response to v with this member, on two lines as a server may write it.
func (v *visit) response(member string) string {
	request, _ := jsonobject.Parse([]byte(v.body))
	return fmt.Sprintf("{\"jsonrpc\":\"2.0\",\"id\":%s,%s}", request.Get("id"), strings.Replace(member, ":{", ":{\n", 1))
}

func (v *visit) answer(member string) { v.end(http.StatusOK, v.response(member)) }

func (v *visit) end(status int, body string) {
	v.w.WriteHeader(status)
	_, _ = io.WriteString(v.w, body)
	close(v.done)
}

// event sends one event of a stream, with these other fields.
func (v *visit) event(fields, data string) {
	v.w.Header().Set("Content-Type", "text/event-stream")
	_, _ = fmt.Fprintf(v.w, "%sdata: %s\n\n", fields, strings.ReplaceAll(data, "\n", "\ndata: "))
	_ = http.NewResponseController(v.w).Flush()
}

func (v *visit) hangUp() {
	conn, _, _ := http.NewResponseController(v.w).Hijack()
	_ = conn.Close()
	close(v.done)
}
