package state

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func machineWith(t *testing.T, sync bool, results ...string) *Machine {
	t.Helper()
	m, err := Open(Config{
		Dir: "state", FS: vfs.NewMem(), Create: true, Sync: sync, Fatal: disk.NewFatal(), Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = m.Close() })
	markEach(t, m, results...)
	return m
}

// markEach applies an entry for each result, under a key of its first letter.
func markEach(t *testing.T, m *Machine, results ...string) {
	t.Helper()
	for _, result := range results {
		mark := api.Mark{Namespace: "n", Key: result[:1], Attempt: "a", TTL: time.Hour, Result: []byte(result)}
		if _, err := m.Apply(Entry{Index: m.Position().Index + 1, Stamp: 1, Batches: [][]api.Op{{mark}}}); err != nil {
			t.Fatal(err)
		}
	}
}

// hashLater returns once the call is waiting for its index.
func hashLater(ctx context.Context, t *testing.T, m *Machine, index uint64) func() (api.StateHash, error) {
	var hash api.StateHash
	done := make(chan error)
	go func() {
		var err error
		hash, err = m.Hash(ctx, index)
		done <- err
	}()
	testkit.Eventually(t, "the hash waits", func() bool {
		m.applyMu.Lock()
		defer m.applyMu.Unlock()
		return len(m.scans.waiting) > 0
	})
	return func() (api.StateHash, error) { err := <-done; return hash, err }
}

func TestAHashIsOfTheStateAtItsIndexAndOfNothingElse(t *testing.T) {
	want, err := machineWith(t, true, "a1", "b1").Hash(t.Context(), 0)
	if err != nil || want.Index != 2 || want.Records != 2 {
		t.Fatalf("got %+v, %v", want, err)
	}
	if other, _ := machineWith(t, true, "a1", "b2").Hash(t.Context(), 2); other.Index != 2 || other.Hash == want.Hash {
		t.Errorf("another result gave %+v", other)
	}

	buffering := machineWith(t, false, "a1")
	result := hashLater(t.Context(), t, buffering, 2)
	markEach(t, buffering, "b1", "c1")
	if got, err := result(); got != want || err != nil {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestAWaitingHashHoldsNothingUp(t *testing.T) {
	m := machineWith(t, false, "a1")
	if _, err := m.Checkpoint("copy"); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, c := range []struct {
		ctx  context.Context
		end  func() error
		want string
	}{
		{ctx, func() error { cancel(); return nil }, "cancel"},
		{t.Context(), func() error { return m.Restore("copy") }, "replaced"},
		{t.Context(), m.Close, "closed"},
	} {
		result := hashLater(c.ctx, t, m, 99)
		if err := c.end(); err != nil {
			t.Fatal(err)
		}
		if _, err := result(); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want an error with %q", err, c.want)
		}
	}
}
