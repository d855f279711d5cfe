package raftfsm

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/api/server"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func (n *testNode) readyz() *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	server.New(n.store(), server.Options{Insecure: true}).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "http://localhost/readyz", nil))
	return reply
}

// wantUnready first shows that a quorum answers through the node, so that is not what it lacks.
func (n *testNode) wantUnready(because string) {
	n.t.Helper()
	must(n.t, n.admin().Ready(n.t.Context()))
	if reply := n.readyz(); reply.Code != http.StatusServiceUnavailable || !strings.Contains(reply.Body.String(), because) {
		n.t.Errorf("/readyz answered %d %s, want 503 and %q", reply.Code, reply.Body, because)
	}
}

func (n *testNode) awaitReadyz() {
	n.t.Helper()
	testkit.Eventually(n.t, n.opts.Name+" is ready", func() bool { return n.readyz().Code == http.StatusOK })
}

func TestANodeIsNotReadyUntilItHasCaughtUp(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, oftenSnapshots)
		resume := make(chan struct{})
		behind := c.needSnapshot(func() error { <-resume; return nil })
		behind.wantUnready("is catching up")
		for _, n := range c.without(behind) {
			n.awaitReadyz()
		}
		close(resume)
		behind.awaitReadyz()
	})
}

func TestAnEmptiedNodeIsNotReadyUntilAnotherCanBeStopped(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		emptied := c.follower()
		emptied.wipe()
		emptied.clock.Step(time.Hour) // A node with a wrong clock catches up, but gets no vote.
		emptied.start()
		c.leader().awaitProblem("the clock of " + emptied.opts.Name)
		emptied.wantUnready("has no vote")
		if problem := emptied.status().Problem; !strings.Contains(problem, "has no vote") {
			t.Errorf("the node's own status has the problem %q", problem)
		}

		emptied.clock.Step(-time.Hour)
		emptied.awaitReadyz()
		c.leader().crash()
		emptied.markEach("k", 1, "claimed")
	})
}
