package state

import (
	"bytes"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/backup"
	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func testConfig(fs vfs.FS) Config {
	return Config{Dir: "state", FS: fs, Create: true, Fatal: disk.NewFatal(), Logger: slog.New(slog.DiscardHandler)}
}

// pairsOfAStore returns the keys and values of one with an open and a settled record,
// each on a step.
func pairsOfAStore(tb testing.TB) map[string]string {
	m, err := Open(testConfig(vfs.NewMem()))
	must(tb, err)
	defer m.Close()
	_, err = m.Apply(Entry{Index: 1, Stamp: 1, Batches: [][]api.Op{{
		api.Claim{Namespace: "n", Key: "open", Step: "a", Attempt: "x", Lease: time.Hour, TTL: time.Hour},
		api.Mark{Namespace: "n", Key: "done", Step: "b", Attempt: "x", TTL: time.Hour},
	}}})
	must(tb, err)
	pairs := map[string]string{}
	must(tb, m.scan(tb.Context(), 1, func(ctx context.Context, state *reader, _ meta) error {
		_, err := m.eachPair(ctx, state, func(key, value []byte) error { pairs[string(key)] = string(value); return nil })
		return err
	}))
	return pairs
}

// load restores a backup of pairs, whose checksums are right, and so checks them.
func load(tb testing.TB, fs vfs.FS, pairs map[string]string) error {
	var data bytes.Buffer
	var end backup.End
	w, err := backup.NewWriter(&data, backup.Head{Index: 1})
	must(tb, err)
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		if must(tb, w.Add([]byte(key), []byte(pairs[key]))); strings.HasPrefix(key, string(recordSpace)) {
			end.Records++
		}
	}
	must(tb, w.Finish(end))
	r, err := backup.NewReader(&data)
	must(tb, err)
	_, err = Load(tb.Context(), testConfig(fs), r, Part{All: true})
	return err
}

func TestCheckMissesNoLostPair(t *testing.T) {
	whole := pairsOfAStore(t)
	must(t, load(t, vfs.NewMem(), whole))
	if len(whole) != 7 {
		t.Fatalf("the store has %q", whole)
	}
	for key := range whole {
		pairs := maps.Clone(whole)
		if delete(pairs, key); load(t, vfs.NewMem(), pairs) == nil {
			t.Errorf("it passes without %q", key)
		}
	}
}

// Whatever a restore accepts must be a store that can sweep all that it has.
func FuzzARestoreAcceptsOnlyAStateThatWorks(f *testing.F) {
	whole := pairsOfAStore(f)
	for key, value := range whole {
		f.Add(key, value)
	}
	f.Add("x\x00", "")
	f.Add("", "")
	f.Fuzz(func(t *testing.T, key, value string) {
		pairs, fs := maps.Clone(whole), vfs.NewMem()
		if pairs[key] = value; load(t, fs, pairs) != nil {
			return
		}
		m, err := Open(testConfig(fs))
		must(t, err)
		defer m.Close()
		_, err = m.Apply(Entry{Index: 2, Stamp: clock.Time(api.MaxToken), Sweep: 10})
		must(t, err)
		_, err = m.List(api.List{AllNamespaces: true, Limit: 10})
		must(t, err)
	})
}
