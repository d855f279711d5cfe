package logstore

import (
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/internal/disk"
)

func config(path string) Config {
	return Config{Path: path, NodeID: "id", Fatal: disk.NewFatal(), FS: vfs.Default, Logger: slog.New(slog.DiscardHandler)}
}

// filled returns a store with an entry for each term, from index 1, in Bolt.
func filled(t *testing.T, terms ...uint64) (_ *Store, path string) {
	return filledIn(t, false, terms...)
}

func inBoth(t *testing.T, test func(t *testing.T, pebble bool)) {
	t.Run("bolt", func(t *testing.T) { test(t, false) })
	t.Run("pebble", func(t *testing.T) { test(t, true) })
}

func filledIn(t *testing.T, pebble bool, terms ...uint64) (_ *Store, path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "raft.db")
	cfg := config(path)
	cfg.Pebble = pebble
	s, err := Create(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = disk.NewFatal().Close(s.Close) }) // Pebble panics if it is closed already
	var logs []*raft.Log
	for i, term := range terms {
		logs = append(logs, &raft.Log{Index: uint64(i + 1), Term: term, Data: make([]byte, 3000)})
	}
	_ = s.StoreLogs(logs) // it does not return if it fails
	return s, path
}

// entries lists the log as index:term, with a * after each no-op.
func entries(s *Store) (list []string) {
	last, _ := s.LastIndex()
	for index := range last + 1 {
		if log := new(raft.Log); s.GetLog(index, log) == nil {
			list = append(list, fmt.Sprint(log.Index, ":", log.Term)+map[raft.LogType]string{raft.LogNoop: "*"}[log.Type])
		}
	}
	return list
}

func TestDeleteRangeTakesExactlyItsRange(t *testing.T) { inBoth(t, testDeleteRange) }

func testDeleteRange(t *testing.T, pebble bool) {
	const size = 3*deleteChunk + 10
	for _, c := range []struct{ from, to, first, last uint64 }{
		{1, 2*deleteChunk + 5, 2*deleteChunk + 6, size},
		{0, deleteChunk, deleteChunk + 1, size},
		{7, size, 1, 6},
	} {
		s, path := filledIn(t, pebble, make([]uint64, size)...)
		_ = s.DeleteRange(c.from, c.to)
		first, _ := s.FirstIndex()
		last, _ := s.LastIndex()
		if count := uint64(len(entries(s))); first != c.first || last != c.last || count != last-first+1 {
			t.Errorf("%+v: left %d entries, from %d to %d", c, count, first, last)
		}
		if err := errors.Join(s.Close(), verifyFile(path)); err != nil {
			t.Errorf("%+v: a sound file is refused: %v", c, err)
		}
	}
}

func TestAlignWithASnapshotOfIndex4AndTerm2(t *testing.T) { inBoth(t, testAlign) }

func testAlign(t *testing.T, pebble bool) {
	for want, terms := range map[string][]uint64{
		"1:1 2:1 3:2 4:2 5:2": {1, 1, 2, 2, 2}, // it leads up to the snapshot
		"4:2*":                {1, 1},          // it ends before, and may be stale
		"4:2* 5:1":            {1, 1, 1, 1, 1}, // it conflicts; the leader's next entry replaces the tail
	} {
		s, _ := filledIn(t, pebble, terms...)
		if err := Align(s, 4, 2); err != nil || strings.Join(entries(s), " ") != want {
			t.Errorf("%v: got %v, %v; want %s", terms, entries(s), err, want)
		}
	}
}

func TestAFailedCallSetsTheFatalErrorAndNeverReturns(t *testing.T) {
	s, _ := filled(t)
	_ = s.Close()
	err := s.fatal.Close(func() error {
		t.Error("it returned", s.SetUint64([]byte("term"), 1))
		return nil
	})
	if err == nil || !strings.Contains(err.Error(), "the Raft log") {
		t.Errorf("got %v", err)
	}
}
