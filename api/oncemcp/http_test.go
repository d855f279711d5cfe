package oncemcp_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/oncemcp"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// overHTTP serves the shop behind front, and returns a client of it.
func (s *shop) overHTTP(opts oncemcp.Options, mode *mcp.StreamableHTTPOptions, revision string, front func(next http.Handler, w http.ResponseWriter, r *http.Request)) client {
	server := s.serve(opts)
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, mode)
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { front(handler, w, r) }))
	s.Cleanup(listener.Close)
	return s.dial(&mcp.StreamableClientTransport{Endpoint: listener.URL}, revision, nil)
}

func TestOverHTTPAnAnswerCountsOnlyIfItsRequestIsStillThere(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		mode     mcp.StreamableHTTPOptions
		revision string
	}{
		"with sessions": {mcp.StreamableHTTPOptions{}, older},
		"stateless":     {mcp.StreamableHTTPOptions{Stateless: true}, current},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			// The first call's connection breaks, and nobody sends a cancellation.
			network, breakIt := context.WithCancel(t.Context())
			defer breakIt()
			cutOff := s.overHTTP(oncemcp.Options{}, &c.mode, c.revision, func(next http.Handler, w http.ResponseWriter, r *http.Request) {
				ctx, cancel := context.WithCancel(r.Context())
				defer cancel()
				defer context.AfterFunc(network, cancel)()
				next.ServeHTTP(w, r.WithContext(ctx))
			})
			var first sync.Once
			s.before = func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				first.Do(func() {
					breakIt()
					testkit.Eventually(t, "the SDK has seen it", func() bool {
						if c.mode.Stateless {
							return errors.Is(req.Session.Ping(ctx, nil), mcp.ErrConnectionClosed)
						}
						return req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: 1}) != nil
					})
				})
				return nil, nil
			}
			s.wantError(cutOff.call("pay", order7("a")), "the client threw")
			testkit.Eventually(t, "it is done", func() bool { return s.record("a").State == api.StateCommitted })

			agent := s.overHTTP(oncemcp.Options{}, &c.mode, c.revision, http.Handler.ServeHTTP)
			s.wantCharge(agent.call("pay", order7("b")), 1, true)
			s.wantCharge(agent.call("pay", order7("c")), 2, false)
			s.wantCharge(agent.call("pay", order7("d")), 3, false)
		})
	}
}

// In these set-ups the server never learns that a client has given up on a call. A stateless server
// drops the cancellation, and a JSON response has no stream on which to send a ping.
func TestOverHTTPThatHidesATimeoutOnlyAPromptReplayCountsAsDelivered(t *testing.T) {
	t.Parallel()
	for name, mode := range map[string]*mcp.StreamableHTTPOptions{
		"stateless":          {Stateless: true},
		"stateless, as JSON": {Stateless: true, JSONResponse: true},
		"sessions, as JSON":  {JSONResponse: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			agent := s.overHTTP(oncemcp.Options{}, mode, older, http.Handler.ServeHTTP)
			s.wantCharge(agent.call("pay", order7("a")), 1, false)
			s.wantCharge(agent.call("pay", order7("b")), 1, true)
			// On a busy machine a replay may not be prompt, and is then followed by another.
			tries := 0
			testkit.Eventually(t, "the call runs again on purpose", func() bool {
				tries++
				agent.call("pay", order7(fmt.Sprint("c", tries)))
				return s.record(fmt.Sprint("c", tries)).State == api.StateCommitted && s.effects.Load() == 2
			})
		})
	}
}

func TestAScopeThatIsACredentialIsRefused(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	as := func(scope func(token string) string) answer {
		opts := oncemcp.Options{Scope: func(r *mcp.CallToolRequest) (string, error) { return scope(r.Extra.Header.Get("Authorization")), nil }}
		return s.overHTTP(opts, nil, older, func(next http.Handler, w http.ResponseWriter, r *http.Request) {
			r.Header.Set("Authorization", "Bearer old")
			next.ServeHTTP(w, r)
		}).call("pay", order7("k"))
	}
	for _, scope := range []func(string) string{
		func(token string) string { return "tenant/" + token },
		func(token string) string { return strings.TrimPrefix(token, "Bearer ") },
		func(token string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(token))) },
	} {
		s.wantRefusal(as(scope), "scope_missing", "Authorization", "account")
	}
	s.wantCharge(as(func(string) string { return "goldsmith" }), 1, false)
}
