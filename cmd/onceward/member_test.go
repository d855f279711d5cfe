package main

import (
	"context"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/testing/testkit"
)

func wantOutput(t *testing.T, code int, pattern string, args ...string) {
	t.Helper()
	if out := finish(t, code, args...); !regexp.MustCompile(pattern).MatchString(out) {
		t.Errorf("%v printed nothing like %q:\n%s", args, pattern, out)
	}
}

func TestMembersChangeUnderLoadWithNoFailedCall(t *testing.T) {
	t.Parallel()
	c := testkit.StartCluster(t, binary, "--snapshot-bytes", "200kB")
	more, dir := testkit.Addresses(t, 3), t.TempDir()
	all := append([]string{more[0]}, c.Addrs...)
	member := func(args ...string) []string {
		return append([]string{"member", "--addr", strings.Join(all, ","), "--timeout", "1m"}, args...)
	}
	startN4 := func(peerAddress string) *testkit.Process {
		return testkit.Start(t, binary, "serve", "--name", "n4", "--data", dir, "--listen", more[0], "--peers", c.Peers+",n4="+peerAddress)
	}
	n4 := startN4(more[1])
	steps := []func(){
		func() { wantOutput(t, 0, `n4 +\w+ +true +`+more[1], member("add", "n4="+more[1])...) },
		func() {
			n4.Stop(syscall.SIGTERM)
			n4 = startN4(more[2])
			wantOutput(t, 0, `n4 +\w+ +true +`+more[2], member("move", "n4", more[2])...)
		},
		func() { wantOutput(t, 0, `\A.*\n(n. .*\n){3}\z`, member("remove", "n1")...) },
	}
	r := newRace(t, testkit.Dial(t, testkit.Timeout, all...))
	r.run(func() { steps[0](); steps = steps[1:] })
	r.check()

	c.Nodes[1].Stop(os.Kill)
	finish(t, 0, member("list")...) // so there is a leader
	wantOutput(t, exitBadInput, "without n3 there would be no quorum.* silent or behind: n2", member("remove", "n3")...)
	// The message is the same whatever n1 and n2 do. The exit code varies, because the outcome is
	// unknown if the last attempt is slow.
	add := testkit.Start(t, binary, member("add", "n5="+more[1], "--timeout", "3s")...)
	if code := add.Wait(); code != exitFailed && code != exitUnknown || !strings.Contains(add.Output(), "n5 must be running first") {
		t.Errorf("adding a node that does not run exited with %d", code)
	}
	wantOutput(t, exitBadInput, "n1 is not a member; the members are n2, n3, n4", member("remove", "n1")...)
	testkit.Eventually(t, "the list shows it", func() bool { return strings.Contains(finish(t, 0, member("list")...), "no answer from n2") })
	for _, addr := range []string{more[0], c.Addrs[2]} { // whether or not it leads
		wantOutput(t, exitFailed, `PROBLEM at n.: no answer from n2`, "status", "--addr", addr, "--timeout", "1m")
	}
	wantOutput(t, exitBadInput, "restart n3 with --peers n3=[^,]+,n4="+more[2], member("remove", "n2")...)
	c.Nodes[2].Stop(syscall.SIGTERM)
	testkit.Start(t, binary, "serve", "--name", "n3", "--data", c.Dir(2), "--listen", c.Addrs[2], "--peers", c.Peers+",n4="+more[2])
	wantOutput(t, 0, "with under three voters", member("remove", "n2")...)
	r.check()
}

func TestRecoverBringsBackAClusterThatHasLostItsMajority(t *testing.T) {
	t.Parallel()
	c := testkit.StartCluster(t, binary, "--snapshot-bytes", "200kB")
	r := newRace(t, testkit.Dial(t, testkit.Timeout, c.Addrs...))
	r.run(func() {})
	survivor := c.Leader()
	for i, node := range c.Nodes {
		if node.Stop(os.Kill); i != survivor && os.RemoveAll(c.Dir(i)) != nil {
			t.Fatal("its directory is still there")
		}
	}
	wantOutput(t, 0, "Found no damage", "check", "--data", c.Dir(survivor))
	wantOutput(t, 0, `(?s)Recovered 1,000 records.* store answered after 20.*onceward resume`, "recover", "--data", c.Dir(survivor))
	wantOutput(t, exitFailed, "recovered already", "recover", "--data", c.Dir(survivor))
	for i := range c.Nodes {
		c.Start(i)
	}
	wantOutput(t, 0, "was paused", "resume", "--timeout", "1m", "--addr", strings.Join(c.Addrs, ","))
	wantOutput(t, 0, "No node has a problem", "status", "--until-healthy", "1m", "--addr", strings.Join(c.Addrs, ","))

	old := r.store
	r.store = testkit.Dial(t, testkit.Timeout, c.Addrs...)
	r.check()
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if err := old.Admin().Ready(ctx); err == nil {
		t.Error("a client of the old cluster takes the new one for it")
	}
}
