package server

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/textproto"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"

	"github.com/onceward/onceward/api/access"
)

// openStream returns a function that makes a request over a new stream, as docs/http.md describes it.
func (s *site) openStream(headers ...string) (send func(path, token, body string) reply, _ error) {
	header := http.Header{}
	for i := 0; i < len(headers); i += 2 {
		header.Set(headers[i], headers[i+1])
	}
	ws, _, err := websocket.Dial(s.t.Context(), s.url+"/v1/stream", &websocket.DialOptions{HTTPHeader: header}) //nolint:bodyclose // Dial closes it.
	if err != nil {
		return nil, err
	}
	s.t.Cleanup(func() { _ = ws.CloseNow() })
	return func(path, token, body string) reply {
		s.t.Helper()
		request := fmt.Appendf(nil, "7 %s\r\nauthorization:  Bearer %s\r\n\r\n%s", path, token, body)
		if err := ws.Write(s.t.Context(), websocket.MessageText, request); err != nil {
			s.t.Fatal(err)
		}
		_, message, err := ws.Read(s.t.Context())
		var status int
		first, rest, _ := strings.Cut(string(message), "\n")
		lines := bufio.NewReader(strings.NewReader(rest))
		header, unread := textproto.NewReader(lines).ReadMIMEHeader()
		answer, _ := io.ReadAll(lines)
		if _, scan := fmt.Sscanf(first, "7 %d", &status); err != nil || unread != nil || scan != nil {
			s.t.Fatalf("got %q, %v", message, err)
		}
		return reply{status, http.Header(header), string(answer)}
	}, nil
}

func TestEachRequestOnAStreamIsCheckedOnItsOwn(t *testing.T) {
	var revoked atomic.Bool
	s := newSiteWith(t, Options{Streams: true, Authenticate: func(token string) (access.Grant, bool) {
		grant, known := authenticate(token)
		return grant, known && !revoked.Load()
	}})
	send, err := s.openStream("Authorization", "Bearer admin")
	if err != nil {
		t.Fatal(err)
	}
	const mine = `{"namespace":"mine","key":"k"}`
	send("/v1/claim", "", mine).wantProblem(t, 401, "unauthorized", "needs an access token")
	send("/v1/claim", "read", mine).wantProblem(t, 403, "forbidden", "needs write")
	send("/v1/claim", "write", `{"key":"k"}`).wantProblem(t, 403, "forbidden", "namespace")
	send("/v1/backup", "admin", "").wantProblem(t, 405, "invalid", "method")
	if got := send("/v1/claim", "write", mine); got.status != http.StatusCreated {
		t.Errorf("got %d %s", got.status, got.body)
	}
	revoked.Store(true)
	send("/v1/lookup", "admin", mine).wantProblem(t, 401, "unauthorized", "does not know")
}

func TestAStreamIsRefused(t *testing.T) {
	draining := newSiteWith(t, Options{Streams: true})
	draining.handler.Drain()
	for name, c := range map[string]struct {
		site    *site
		headers []string
		status  string
	}{
		"by default":     {newSite(t), nil, "400"},
		"with no token":  {newSiteWith(t, Options{Streams: true, Authenticate: authenticate}), nil, "401"},
		"to a web page":  {newSiteWith(t, Options{Streams: true}), []string{"Origin", "https://example.com"}, "403"},
		"while draining": {draining, nil, "503"},
	} {
		if _, err := c.site.openStream(c.headers...); err == nil || !strings.Contains(err.Error(), c.status) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
