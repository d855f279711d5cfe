package logstore

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
)

func large(index, term uint64) *raft.Log {
	return &raft.Log{Index: index, Term: term, Data: bytes.Repeat([]byte{byte(index), byte(term)}, syncStep)}
}

func TestALargeEntryDoesNotWeighOnTheAppendsAfterIt(t *testing.T) {
	s, path := filled(t, 1)
	_ = s.StoreLog(large(2, 1))
	allocated := func() int64 { stats := s.bolt.(*rewritable).store.Stats(); return stats.TxStats.GetPageAlloc() }
	before := allocated()
	_ = s.StoreLog(&raft.Log{Index: 3, Term: 2, Type: raft.LogNoop})
	if written := allocated() - before; written <= 0 || written > largeEntry {
		t.Errorf("a no-op wrote %d bytes", written)
	}

	_ = s.Close()
	s, err := Open(config(path))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if got := new(raft.Log); s.GetLog(2, got) != nil || !bytes.Equal(got.Data, large(2, 1).Data) {
		t.Errorf("it came back with %d other bytes", len(got.Data))
	}
}

func TestALargeEntrysFileGoesWithIt(t *testing.T) { inBoth(t, testLargeFiles) }

func testLargeFiles(t *testing.T, pebble bool) {
	s, _ := filledIn(t, pebble)
	if err := s.large.put(large(1, 1), func() {}); err != nil { // an orphan, as a crash during a truncation leaves
		t.Fatal(err)
	}
	_ = s.StoreLogs([]*raft.Log{large(2, 1), large(3, 1), large(4, 1)})
	_ = s.DeleteRange(4, 4)
	_ = s.StoreLog(large(4, 2))
	_ = s.DeleteRange(2, 2)
	files, _ := filepath.Glob(filepath.Join(s.large.dir, "*"))
	if want := []string{s.large.path(large(3, 1)), s.large.path(large(4, 2))}; !slices.Equal(files, want) {
		t.Errorf("got %q, want %q", files, want)
	}
	if got := strings.Join(entries(s), " "); got != "3:1 4:2" {
		t.Errorf("the log has %s", got)
	}
}

func TestADamagedLargeEntryStopsTheStore(t *testing.T) {
	for name, damage := range map[string]func(string) error{
		"missing":   os.Remove,
		"cut short": func(path string) error { return os.Truncate(path, 100) },
	} {
		s, _ := filled(t)
		_ = s.StoreLog(large(1, 1))
		if err := damage(s.large.path(large(1, 1))); err != nil {
			t.Fatal(err)
		}
		if err := s.fatal.Close(func() error { return s.GetLog(1, new(raft.Log)) }); err == nil || !strings.Contains(err.Error(), remedy) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
