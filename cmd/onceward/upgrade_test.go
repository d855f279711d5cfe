package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// release is the commit of the last release.
const release = "d183c660ce4f84a9febdb155e957673fa8113bf6"

// releaseSource returns a directory with the source of the release. It is the same directory in
// every run, because Go compiles a package again if its path changes.
func releaseSource(t *testing.T) string {
	if exec.CommandContext(t.Context(), "git", "cat-file", "-e", release).Run() != nil {
		t.Skip("this copy of the source lacks the release's commit; test in a full clone")
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = t.TempDir()
	}
	dir := filepath.Join(cache, "onceward-source-"+release)
	// The link appears last and at once, so that no other run can see half of the files.
	const extract = `[ -d "$0" ] || { mkdir -p "$0.$$" && git -C ../.. archive "$1" | tar -xC "$0.$$" && ln -sfn "$0.$$" "$0"; }`
	if out, err := exec.CommandContext(t.Context(), "sh", "-c", extract, dir, release).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return dir
}

// upgradeLoad takes keys through a takeover, which the two versions decide differently.
type upgradeLoad struct {
	store *api.Store
	begun atomic.Int64
	done  atomic.Int64
}

func (l *upgradeLoad) cycle(ctx context.Context) error {
	const trace = "00-5e0c1a7d93b24f68a1c07be2d4f39a86-7c41e9b05a2d83f6-01" // The release does not know the field.
	key := fmt.Sprint("k", l.begun.Add(1))
	var token api.Token
	for _, step := range []struct {
		op   func() api.Op
		want api.Outcome
	}{
		{func() api.Op { return api.Claim{Key: key, Lease: time.Hour, Traceparent: trace} }, api.Claimed},
		{func() api.Op { return api.Abandon{Key: key, Token: token} }, api.OK},
		{func() api.Op { return api.Claim{Key: key, Takeover: token, Lease: time.Hour, Traceparent: trace} }, api.Claimed},
		{func() api.Op { return api.Mark{Key: key + " done", Result: bytes.Repeat([]byte{'x'}, 3000)} }, api.Claimed},
	} {
		answer, err := l.store.Do(ctx, step.op())
		if err != nil || answer.Outcome != step.want {
			return fmt.Errorf("%+v: got %q, %w", step.op(), answer.Outcome, err)
		}
		token = answer.Record.Token
	}
	l.done.Add(1)
	return nil
}

func TestAClusterIsUpgradedFromTheReleaseUnderLoad(t *testing.T) {
	t.Parallel()
	released := buildPlain(t, releaseSource(t))
	c := testkit.StartCluster(t, released, "--snapshot-bytes", "200kB")
	load := &upgradeLoad{store: testkit.Dial(t, testkit.Timeout, c.Addrs...)}
	running, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	// Calls go on throughout, but at full speed only while the test waits for them.
	var enough atomic.Int64
	pace := time.Tick(100 * time.Millisecond)
	for range 8 {
		callers.Go(func() {
			for running.Err() == nil && !t.Failed() {
				if load.done.Load() >= enough.Load() {
					<-pace
				}
				if err := load.cycle(context.WithoutCancel(running)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	work := func(cycles int64) {
		enough.Store(load.done.Load() + cycles)
		testkit.Eventually(t, "calls are answered", func() bool { return load.done.Load() >= enough.Load() || t.Failed() })
	}
	restart := func(i int, binary string, signal os.Signal) {
		c.Nodes[i].Stop(signal)
		work(100) // so that the node needs a snapshot
		c.Use(binary)
		c.Start(i)
		c.AwaitReady(i)
		testkit.Eventually(t, "it has installed one", func() bool { return strings.Contains(c.Nodes[i].Output(), "installed a snapshot") })
		work(10)
	}

	restart(0, binary, syscall.SIGTERM)
	restart(0, released, syscall.SIGTERM) // until the last node is upgraded, any can go back
	restart(0, binary, os.Kill)
	restart(1, binary, syscall.SIGTERM)
	restart(2, released, os.Kill) // a node of the release follows a new leader
	wantSameState(t, c, 1)
	restart(2, binary, syscall.SIGTERM)
	wantSameState(t, c, 2)
	restart(c.Leader(), binary, os.Kill)
	wantSameState(t, c, 2)

	stop()
	callers.Wait()
	var claims []api.Op
	for i := range load.begun.Load() {
		claims = append(claims, api.Claim{Key: fmt.Sprint("k", i+1)}, api.Claim{Key: fmt.Sprint("k", i+1, " done")})
	}
	for batch := range slices.Chunk(claims, api.MaxBatchOps) {
		results, err := load.store.Batch(t.Context(), batch...)
		if err != nil {
			t.Fatal(err)
		}
		for pair := range slices.Chunk(results, 2) {
			if pair[0].Outcome != api.InProgress || pair[0].Record.Attempts != 2 || pair[1].Outcome != api.Replay {
				t.Fatalf("got %+v", pair)
			}
		}
	}

	c.Nodes[0].Stop(syscall.SIGTERM)
	c.Use(released)
	c.Start(0)
	if code := c.Nodes[0].Wait(); code != 1 || !strings.Contains(c.Nodes[0].Output(), "use a newer onceward") {
		t.Errorf("the release exits with %d: %s", code, c.Nodes[0].Output())
	}
}

// wantSameState waits until the leader has a version, and compares the states of busy nodes.
func wantSameState(t *testing.T, c *testkit.Cluster, version uint32) {
	t.Helper()
	hashes := make([]api.StateHash, len(c.Addrs))
	testkit.Eventually(t, fmt.Sprint("the nodes are hashed at one index, under version ", version), func() bool {
		status, err := testkit.Dial(t, testkit.Timeout, c.Addrs[c.Leader()]).Admin().Status(t.Context())
		if err != nil || status.Version != version {
			return false
		}
		var hashing sync.WaitGroup
		for i, addr := range c.Addrs {
			hashing.Go(func() {
				hashes[i], _ = testkit.Dial(t, testkit.Timeout, addr).Admin().StateHash(t.Context(), status.AppliedIndex+50)
			})
		}
		hashing.Wait()
		return hashes[0].Index != 0 && hashes[0].Index == hashes[1].Index && hashes[0].Index == hashes[2].Index
	})
	if hashes[0].Hash != hashes[1].Hash || hashes[0].Hash != hashes[2].Hash {
		t.Errorf("the replicas differ: %+v", hashes)
	}
}
