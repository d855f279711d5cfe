package mcpwrap

import (
	"net/http"
	"strings"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/guard/mcpguard"
)

// wrapRemote starts a wrapper in front of u. The rig has no server of its own.
func wrapRemote(t *testing.T, u *upstream, store *api.Store) *rig {
	client, in, out := newEnd(t)
	r, guard := &rig{T: t, store: store, client: client, ended: make(chan error, 1)}, newGuard(t, store, mcpguard.Config{})
	credentials := func() http.Header { return http.Header{"Authorization": {"Bearer good"}} }
	go func() { r.ended <- RunRemote(t.Context(), guard, u.endpoint, credentials, in, out); close(r.ended) }()
	t.Cleanup(func() { <-r.ended })
	return r
}

func (v *visit) wantHeaders(t *testing.T, headers ...string) *visit {
	t.Helper()
	var got strings.Builder
	_ = v.Header.Write(&got)
	wantParts(t, got.String(), headers...)
	return v
}

func (v *visit) beginSession(id string) {
	v.w.Header().Set("Mcp-Session-Id", id)
	v.answer(`"result":{"protocolVersion":"2025-11-25"}`)
}

func TestTheWrapperKeepsARemoteSessionAndReplacesOneThatExpired(t *testing.T) {
	t.Parallel()
	u := newUpstream(t)
	r := wrapRemote(t, u, newStore(t))
	r.client.say(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"n":1}}`)
	u.hear("initialize").beginSession("expired")
	r.client.hear(`"id":0`, "2025-11-25")

	r.client.say(call(1, "pay", "a"))
	u.hear("initialize", `"n":1`).beginSession("s1")
	u.hear("notifications/initialized").wantHeaders(t, session1).end(http.StatusAccepted, "")
	sent, stream := u.hear(), u.hear()
	if sent.Method == http.MethodGet {
		sent, stream = stream, sent
	}
	stream.event("id: e1\nretry: 1\n", `{"jsonrpc":"2.0","id":"q","method":"roots/list"}`)
	stream.hangUp()
	r.client.hear("roots/list")
	u.hear("GET").end(http.StatusUnauthorized, "")
	u.hear("GET").wantHeaders(t, "Last-Event-Id: e1").end(http.StatusMethodNotAllowed, "")
	r.client.say(`{"jsonrpc":"2.0","id":"q","result":{"roots":[]}}`)
	u.hear("roots").end(http.StatusAccepted, "")

	// The client leaves during the call, and the session must outlast that.
	_ = r.client.out.Close()
	sent.wantHeaders(t, session1, "Mcp-Protocol-Version: 2025-11-25", "Authorization: Bearer good").answer(paid)
	r.client.hear(`"id":1`, "paid")
	u.hear("DELETE").wantHeaders(t, session1).end(http.StatusOK, "")
	r.awaitEnd()
	r.awaitState("a", api.StateCommitted)
}

func TestACallIsNotSentAgainWhenItsSessionEnds(t *testing.T) {
	t.Parallel()
	u := newUpstream(t)
	r := wrapRemote(t, u, newStore(t))
	r.client.say(`{"jsonrpc":"2.0","id":0,"method":"initialize"}`)
	u.hear("initialize").beginSession("s1")
	r.client.hear(`"id":0`)
	r.client.say(call(1, "pay", "a"))
	u.hear("tools/call").end(http.StatusNotFound, "")
	r.client.hear(inDoubt)
	u.wantNothing()
}

func TestWithoutASessionTheWrapperMirrorsHeadersAndCancelsByHangingUp(t *testing.T) {
	t.Parallel()
	u := newUpstream(t)
	r := wrapRemote(t, u, newStore(t))
	r.client.say(with(newMeta, call(1, "look", "k")))
	v := u.hear(`"id":1,`).wantHeaders(t, "Mcp-Protocol-Version: 2026-07-28", "Mcp-Method: tools/call", "Mcp-Name: look")
	r.client.say(cancelFirst)
	<-v.Context().Done()

	r.client.say(with(newMeta, call(2, "pay", "a")))
	u.hear("tools/call").end(http.StatusUnauthorized, "Bearer good is not")
	if got := r.client.hear(`"id":2`, "HTTP 401", "check the credentials"); strings.Contains(got, "good") {
		t.Error(got)
	}
	r.client.say(with(newMeta, call(3, "pay", "a")))
	u.hear("tools/call").answer(paid)
	r.client.hear(`"id":3`, "paid")

	r.client.say(`{"jsonrpc":"2.0","id":4,"Method":"tools/call"}`)
	r.client.hear(`"id":4`, "nothing was run")
	u.wantNothing()
}
