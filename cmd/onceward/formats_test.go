package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/client"
	"github.com/onceward/onceward/internal/proto/httpapi"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// Each archive in testdata/formats has what a release stored: a killed standalone store,
// a killed cluster, a backup, an access file, and what was listed of them. Every later
// release must open them all. The script beside them says what they hold.
func TestWhatEveryReleaseStoredOpensWhole(t *testing.T) {
	t.Parallel()
	archives, _ := filepath.Glob("testdata/formats/*.tar.gz")
	if len(archives) == 0 {
		t.Fatal("there is no archive")
	}
	for _, archive := range archives {
		t.Run(filepath.Base(archive), func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			if out, err := exec.CommandContext(t.Context(), "tar", "-xzf", archive, "-C", dir).CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, out)
			}
			path := func(name string) string { return filepath.Join(dir, name) }
			addrs := testkit.Addresses(t, 8)
			peers := fmt.Sprintf("n1=%s,n2=%s,n3=%s", addrs[5], addrs[6], addrs[7])
			finish(t, 0, "restore", path("backup"), "--data", path("restored"))
			for i, name := range []string{"n1", "n2", "n3", "standalone", "restored"} {
				finish(t, 0, "check", "--data", path(name))
				args := []string{"serve", "--data", path(name), "--listen", addrs[i], "--access-file", path("access.json")}
				if i < 3 {
					args = append(args, "--name", name, "--peers", peers)
				}
				testkit.Start(t, binary, args...)
			}
			wantStored(t, path("cluster.jsonl"), addrs[:3])
			wantStored(t, path("standalone.jsonl"), addrs[3:4])
			finish(t, 0, "resume", "--addr", addrs[4], "--access-token-file", path("token"), "--timeout", "1m")
			wantStored(t, path("cluster.jsonl"), addrs[4:5], cmpopts.IgnoreFields(api.Record{}, "QuietSince")) // a restore moves that
			if filepath.Base(archive) == "1.tar.gz" {                                                          // Format 1 had no moves.
				return
			}
			for _, c := range []struct {
				exit       int
				says, args string
			}{
				{1, "forbidden: elsewhere", "moved --addr " + addrs[0]}, {1, "over_limit: closed", "d --addr " + addrs[3]},
				{10, "replay", "moved --data " + path("arrived")}, {1, "forbidden: arriving", "arriving --data " + path("arrived")},
				{1, "forbidden: elsewhere", "a --data " + path("arrived")},
			} {
				args := append([]string{"claim", "k", "--namespace"}, strings.SplitN(c.args, " ", 3)...)
				if strings.Contains(c.args, "--addr") {
					args = append(args, "--access-token-file", path("token"))
				}
				if out := finish(t, c.exit, args...); !strings.Contains(out, c.says) {
					t.Errorf("%v: got %s, want %s", args, out, c.says)
				}
			}
		})
	}
}

func wantStored(t *testing.T, listing string, addrs []string, ignored ...gocmp.Option) {
	token, _ := os.ReadFile(filepath.Join(filepath.Dir(listing), "token"))
	store, err := client.Dial(addrs, client.Options{Timeout: testkit.Timeout, AccessToken: string(token)})
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	page, err := store.List(t.Context(), api.List{AllNamespaces: true})
	lines, unread := os.ReadFile(listing)
	var listed httpapi.Page
	array := "[" + strings.ReplaceAll(strings.TrimSpace(string(lines)), "\n", ",") + "]"
	if err := errors.Join(err, unread, json.Unmarshal([]byte(array), &listed.Records)); err != nil {
		t.Fatal(err)
	}
	for i, r := range listed.Records {
		if r.State == api.StateInDoubt && time.Time(r.InDoubtSince).IsZero() { // format 1 had no such fields
			listed.Records[i].InDoubtSince, listed.Records[i].QuietSince = r.LeaseUntil, r.LeaseUntil
		}
	}
	if diff := gocmp.Diff(listed.API().Records, page.Records, ignored...); diff != "" {
		t.Errorf("%s (-stored +now):\n%s", listing, diff)
	}

	for _, in := range []string{"a", "c"} { // in a snapshot, and after it
		var records int64
		for _, r := range page.Records {
			if r.Namespace == in {
				records++
			}
		}
		testkit.Eventually(t, "the records of "+in+" are counted", func() bool { // A cluster first raises its version.
			counted, err := store.Namespaces(t.Context(), api.Namespaces{Namespace: in})
			return err == nil && counted.Namespaces[0].Records == records && counted.Namespaces[0].InDoubt == 1
		})
		told, err := store.History(t.Context(), api.History{Namespace: in, Key: "doubted"})
		if err != nil || len(told.Events) != 2 || told.Events[1].State != api.StateInDoubt {
			t.Errorf("the history of a key in doubt: %+v, %v", told, err)
		}
		for _, c := range []struct {
			op      api.Op
			outcome api.Outcome
			result  string
		}{
			{api.Claim{Namespace: in, Key: "marked", Step: "s1", Fingerprint: "f"}, api.Replay, `{"n":1}`},
			{api.Claim{Namespace: in, Key: "large"}, api.Replay, strings.Repeat("\x00", 200000)},
			{api.Claim{Namespace: in, Key: "pending", Step: "s2", Attempt: "the-attempt"}, api.Claimed, ""},
			{api.Claim{Namespace: in, Key: "new", Step: "s1"}, api.StepHeld, ""},
			{api.Claim{Namespace: in, Key: "new", Step: "s3"}, api.Claimed, ""},
		} {
			if got, err := store.Do(t.Context(), c.op); got.Outcome != c.outcome || string(got.Record.Result) != c.result {
				t.Errorf("%+v: got %s with %d bytes, %v", c.op, got.Outcome, len(got.Record.Result), err)
			}
		}
	}
}
