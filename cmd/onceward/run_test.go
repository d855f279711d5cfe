package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// finish runs a command to its end, and returns what it printed.
func finish(t *testing.T, want int, args ...string) string {
	t.Helper()
	p := testkit.Start(t, binary, args...)
	if code := p.Wait(); code != want {
		t.Fatalf("%v exited with %d, want %d", args, code, want)
	}
	return p.Output()
}

func TestTwentyRunsAtOnceOnANewDirectoryRunTheCommandOnce(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	ledger := filepath.Join(dir, "ledger")
	var runs []*testkit.Process
	for range 20 {
		runs = append(runs, testkit.Start(t, binary, "run", "--data", filepath.Join(dir, "store"), "--key", "k", "--ttl", "1h",
			"--timeout", "1m", "--wait", "1m", "--", "sh", "-c", `echo $$ | tee -a "$0"`, ledger))
	}
	for _, run := range runs {
		code := run.Wait()
		if all, _ := os.ReadFile(ledger); code != 0 || withoutNotice(run.Output()) != string(all) || strings.Count(string(all), "\n") != 1 {
			t.Errorf("one exited with %d and printed %q; the ledger is %q", code, run.Output(), all)
		}
	}
}

// startGated starts a run that says "started", and ends when gate is opened.
func startGated(t *testing.T, dir, key string) (run *testkit.Process, args []string, gate *os.File) {
	t.Helper()
	fifo := filepath.Join(t.TempDir(), "gate")
	err := syscall.Mkfifo(fifo, 0o600)
	if err == nil {
		gate, err = os.OpenFile(fifo, os.O_RDWR, 0)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = gate.Close() })
	args = []string{"run", "--data", dir, "--key", key, "--ttl", "1h", "--lease", "2s", "--timeout", "1m", "--wait", "1m",
		"--", "sh", "-c", `trap 'exit 0' TERM; exec <"$0"; echo started; read line`, fifo}
	run = testkit.Start(t, binary, args...)
	testkit.Eventually(t, key+" has started", func() bool { return withoutNotice(run.Output()) != "" })
	return run, args, gate
}

func TestARunCommitsThoughTheDirectorysOwnerIsKilled(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	owner, ownerAgain, _ := startGated(t, dir, "owner")
	guest, guestAgain, gate := startGated(t, dir, "guest")
	if listed := finish(t, 0, "list", "--data", dir); strings.Count(listed, "\nrun ") != 2 {
		t.Errorf("beside them, list printed %s", listed)
	}
	owner.Stop(os.Kill)
	fmt.Fprintln(gate)
	if code := guest.Wait(); code != 0 || finish(t, 0, guestAgain...) != "started\n" {
		t.Errorf("the guest exited with %d", code)
	}
	finish(t, 212, ownerAgain...)
}

func TestARunThatIsToldToStopIsInDoubtThoughItsCommandExitsWell(t *testing.T) {
	t.Parallel()
	run, again, _ := startGated(t, t.TempDir(), "k")
	if code := run.Stop(syscall.SIGTERM); code != 212 || !strings.Contains(run.Output(), "then exited with 0") {
		t.Errorf("it exited with %d", code)
	}
	finish(t, 212, again...)
}

func TestFiveThousandKeysInDoubtAreResolvedFromTheirListing(t *testing.T) {
	t.Parallel()
	dir, file := t.TempDir(), filepath.Join(t.TempDir(), "doubts.jsonl")
	store, err := engine.Open(dir, engine.Options{Timeout: testkit.Timeout})
	for namespace := 0; namespace < 5 && err == nil; namespace++ {
		var claims []api.Op
		for key := range 1000 {
			claims = append(claims, api.Claim{Namespace: fmt.Sprint(namespace), Key: fmt.Sprint(key), Lease: time.Millisecond})
		}
		_, err = store.Batch(t.Context(), claims...)
	}
	if err == nil {
		_, err = store.Lookup(t.Context(), api.Lookup{Namespace: "4", Key: "999", Wait: time.Minute})
	}
	if err != nil || store.Close() != nil || os.WriteFile(file, []byte(finish(t, 0, "list", "--data", dir, "--state", "in_doubt", "--json")), 0o600) != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"5000 released\n", "5000 already settled so\n"} {
		if got := finish(t, 0, "resolve", "--data", dir, "--file", file, "--did-not-run"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := finish(t, 0, "list", "--data", dir, "--state", "released", "--json"); strings.Count(got, "\n") != 5000 {
		t.Errorf("%d are released", strings.Count(got, "\n"))
	}
}

func TestAKeyThatIsResolvedBesideARunningProxyReplaysThroughIt(t *testing.T) {
	t.Parallel()
	failing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGatewayTimeout) }))
	defer failing.Close()
	addr, dir := testkit.Addresses(t, 1)[0], t.TempDir()
	startProxy(t, addr, &slowService{Server: failing}, "--data", dir)
	<-charge(t, addr)
	token := strings.TrimSpace(finish(t, 0, "lookup", "all/k", "--data", dir, "--namespace", "http", "--field", "token"))
	finish(t, 0, "resolve", "all/k", "--data", dir, "--namespace", "http", "--token", token, "--ran", "--result", `{"id": "ch_1"}`)
	if got := <-charge(t, addr); got != `200 {"id":"ch_1"}` {
		t.Errorf("got %s", got)
	}
}
