package engine_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/testing/sim"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func awaitNoSpace(t *testing.T, store *api.Store, want bool) {
	t.Helper()
	testkit.Eventually(t, "the store has seen the disk", func() bool {
		status, err := store.Admin().Status(t.Context())
		return err == nil && status.Disk.NoSpace == want && (status.Problem != "") == want
	})
}

func TestANearlyFullDiskRefusesOnlyNewRecords(t *testing.T) {
	t.Parallel()
	dir, disk := t.TempDir(), testkit.NewDisk()
	store := open(t, dir, engine.Options{}.WithFS(disk))
	token := do(t, store, api.Claim{Key: "held"}, api.Claimed).Record.Token
	doubted := do(t, store, api.Claim{Key: "doubted"}, api.Claimed).Record.Token
	disk.Free.Store(1<<30 - 1)
	awaitNoSpace(t, store, true)

	for _, op := range []api.Op{api.Claim{Key: "new"}, api.Claim{Step: "s"}, api.Mark{Key: "new"}, api.Seal{Key: "new"}, api.Release{Key: "new", Attempt: "a"}} {
		if _, err := store.Do(t.Context(), op); !isRefusal(err, api.NoSpace) {
			t.Errorf("%+v: got %v, want no_space", op, err)
		}
	}
	do(t, store, api.Renew{Key: "held", Token: token}, api.OK)
	do(t, store, api.Commit{Key: "held", Token: token, Result: []byte("r")}, api.OK)
	do(t, store, api.Claim{Key: "held"}, api.Replay)
	do(t, store, api.Abandon{Key: "doubted", Token: doubted}, api.OK)
	do(t, store, api.Claim{Key: "doubted", Takeover: doubted}, api.Claimed)

	// The journal is replayed with room to spare, and must still refuse the same.
	replayed := open(t, testkit.CopyDir(t, dir), engine.Options{})
	disk.Free.Store(2 << 30)
	awaitNoSpace(t, store, false)
	for _, store := range []*api.Store{store, replayed} {
		do(t, store, api.Claim{Key: "new"}, api.Claimed)
	}
}

func TestTheNamespaceThatFillsTheDiskIsRefusedFirst(t *testing.T) {
	t.Parallel()
	disk := testkit.NewDisk()
	store := open(t, t.TempDir(), engine.Options{}.WithFS(disk))
	do(t, store, api.Mark{Namespace: "flood", Key: "k", Result: noise(1 << 20)}, api.Claimed)
	disk.Free.Store(900 << 20)
	awaitNoSpace(t, store, true)
	if _, err := store.Claim(t.Context(), api.Claim{Namespace: "flood", Key: "new"}); !isRefusal(err, api.NoSpace) || !strings.Contains(err.Error(), `"flood"`) {
		t.Errorf("got %v, want a no_space that names the namespace", err)
	}
	do(t, store, api.Claim{Namespace: "other", Key: "new"}, api.Claimed)

	disk.Free.Store(400 << 20) // The second half of the reserve is for the work that has begun.
	testkit.Eventually(t, "nobody is spared", func() bool {
		_, err := store.Claim(t.Context(), api.Claim{Namespace: "other", Step: testkit.Secret()})
		return isRefusal(err, api.NoSpace)
	})
}

func isRefusal(err error, code api.Code) bool {
	e, ok := errors.AsType[*api.Error](err)
	return ok && e.Code == code && e.Applied == api.AppliedNo
}

// Too little has expired for the usual compaction of everything, and there would be no
// room for one.
func TestANearlyFullDiskGetsBackWhatExpires(t *testing.T) {
	t.Parallel()
	const staying, expiring = 24, 8 // MiB
	dir, disk := t.TempDir(), testkit.NewDisk()
	store := open(t, dir, engine.Options{}.WithFS(disk))
	for i := range staying + expiring {
		do(t, store, api.Mark{Key: fmt.Sprint(i), TTL: time.Duration(1+i/expiring*100) * time.Hour, Result: noise(1 << 20)}, api.Claimed)
	}
	must(t, store.Close())
	var clock sim.Clock
	clock.Advance(2 * time.Hour)
	disk.Free.Store(1 << 20)
	store = open(t, dir, engine.Options{}.WithFS(disk).WithHost(&clock))
	testkit.Eventually(t, "the space is back", func() bool { return tableBytes(dir) < (staying+expiring/2)<<20 })
	do(t, store, api.Mark{Key: fmt.Sprint(expiring)}, api.Replay)
}

func TestLargeAnswersToManyLookupsAllArrive(t *testing.T) {
	t.Parallel()
	store, result := open(t, t.TempDir(), engine.Options{Timeout: testkit.Timeout}), noise(api.MaxResultBytes)
	do(t, store, api.Mark{Key: "k", Result: result}, api.Claimed)
	var callers sync.WaitGroup
	for i := range 300 {
		callers.Go(func() {
			answer, err := store.Do(t.Context(), []api.Op{api.Lookup{Key: "k"}, api.Claim{Key: "k"}}[i%2])
			if err != nil || !bytes.Equal(answer.Record.Result, result) {
				t.Errorf("got %d bytes, %v", len(answer.Record.Result), err)
			}
		})
	}
	callers.Wait()
}

func TestAFloodThatIsPastItsLimitIsNotLogged(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	store, result := open(t, dir, engine.Options{}), noise(100)
	do(t, store, api.Mark{Key: "done"}, api.Claimed)
	_, err := store.Admin().SetPolicy(t.Context(), api.SetPolicy{Namespace: api.DefaultNamespace, MaxBytes: new(int64(1))})
	must(t, err)
	index := func() uint64 {
		status, err := store.Admin().Status(t.Context())
		must(t, err)
		return status.AppliedIndex
	}
	const flood = 100
	before := index()
	for i := range flood {
		if _, err := store.Mark(t.Context(), api.Mark{Key: fmt.Sprint(i), Result: result}); !isRefusal(err, api.OverLimit) {
			t.Fatalf("got %v, want over_limit", err)
		}
	}
	if logged := index() - before; logged > flood/10 {
		t.Errorf("%d refusals took %d entries", flood, logged)
	}
	do(t, store, api.Mark{Key: "done"}, api.Replay)
}
