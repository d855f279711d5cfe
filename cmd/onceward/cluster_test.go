package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestEachKeyIsGrantedOnceWhileLeadersAreKilled(t *testing.T) {
	c := testkit.StartCluster(t, binary, "--snapshot-bytes", "200000")
	r := newRace(t, testkit.Dial(t, testkit.Timeout, c.Addrs...))
	leader := c.Leader()
	r.run(func() {
		killed := time.Now()
		c.Nodes[leader].Stop(os.Kill)
		if _, err := r.store.Mark(t.Context(), api.Mark{Key: killed.String()}); err != nil {
			t.Error(err)
		}
		outage := time.Since(killed)
		if t.Logf("writes resumed after %s", outage); outage > 3*time.Second {
			t.Error("that is over 3s")
		}
		c.Start(leader)
		c.AwaitReady(leader)
		leader = c.Leader()
	})
	r.check()

	for _, node := range c.Nodes {
		node.Stop(os.Kill)
	}
	for i := range c.Nodes {
		c.Start(i)
	}
	r.check()
}

func TestSIGTERMDrainsAndHandsOver(t *testing.T) {
	// The election timeout also bounds the handover of leadership.
	c := testkit.StartCluster(t, binary, "--election-timeout", "1s")
	r := newRace(t, testkit.Dial(t, testkit.Timeout, c.Addrs...))
	r.run(func() {
		leader := c.Leader()
		if code := c.Nodes[leader].Stop(syscall.SIGTERM); code != 0 || !strings.Contains(c.Nodes[leader].Output(), "handed leadership over") {
			t.Errorf("the leader exited with %d", code)
		}
		c.Start(leader)
		c.AwaitReady(leader)
	})
	r.check()
}

func TestStatusIsUnhealthyAtAFollowerThatHasJustLostItsQuorum(t *testing.T) {
	t.Parallel()
	c := testkit.StartCluster(t, binary)
	survivor := (c.Leader() + 1) % len(c.Nodes)
	finish(t, 0, "status", "--until-healthy", "1m", "--addr", strings.Join(c.Addrs, ","))
	for i, node := range c.Nodes {
		if i != survivor {
			node.Stop(os.Kill)
		}
	}
	wantOutput(t, exitFailed, "PROBLEM", "status", "--addr", c.Addrs[survivor])
}

func TestDevPrintsACommandThatWorks(t *testing.T) {
	dev := testkit.Start(t, binary, "dev", "--listen", "127.0.0.1:0")
	testkit.Eventually(t, "it is ready", func() bool { return strings.Contains(dev.Output(), "Ctrl-C") })
	command := strings.Fields(regexp.MustCompile(`(?m)^  onceward (.*)$`).FindStringSubmatch(dev.Output())[1])
	for _, want := range []int{exitOK, int(exitFor(api.InProgress))} {
		if code := testkit.Start(t, binary, command...).Wait(); code != want {
			t.Errorf("%v exited with %d, want %d", command, code, want)
		}
	}
	status := testkit.Start(t, binary, "status", "--addr", command[len(command)-1])
	if status.Wait(); strings.Count(status.Output(), " follower ") != 2 || strings.Count(status.Output(), " true ") != 3 {
		t.Error("the status is not that of a leader and two followers")
	}

	dir := regexp.MustCompile(`data is in (.*), and`).FindStringSubmatch(dev.Output())[1]
	code := dev.Stop(os.Interrupt)
	if _, err := os.Stat(dir); code != 0 || err == nil {
		t.Errorf("it exited with %d, and looking for %s gives %v", code, dir, err)
	}
}

func TestAnUnknownEffectHasItsOwnExitCode(t *testing.T) {
	t.Parallel()
	dropsEveryCall := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer dropsEveryCall.Close()
	for command, want := range map[string]int{"mark": exitUnknown, "lookup": exitFailed} {
		if code := testkit.Start(t, binary, command, "k", "--addr", dropsEveryCall.URL, "--timeout", "1s").Wait(); code != want {
			t.Errorf("%s exited with %d, want %d", command, code, want)
		}
	}
}
