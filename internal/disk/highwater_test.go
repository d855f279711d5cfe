package disk

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func open(t *testing.T, path string, index uint64) *HighWater {
	t.Helper()
	m, err := OpenHighWater(vfs.Default, path, index)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = m.Close() })
	return m
}

// wantHighWater checks that a process which started now would find the mark at index.
func wantHighWater(t *testing.T, path string, index uint64) {
	t.Helper()
	if err := CheckHighWater(vfs.Default, path, index); err != nil {
		t.Errorf("a database that ends at %d is refused: %v", index, err)
	}
	if CheckHighWater(vfs.Default, path, index-1) == nil {
		t.Errorf("a database that has lost entry %d is accepted", index)
	}
}

func TestTheMarkIsWrittenWhenRaiseReturns(t *testing.T) {
	path := filepath.Join(t.TempDir(), "mark")
	m := open(t, path, 0)
	for _, step := range []struct{ raise, want uint64 }{{1, 1}, {5, 5}, {4, 5}} {
		if err := m.Raise(step.raise); err != nil {
			t.Fatal(err)
		}
		wantHighWater(t, path, step.want)
	}
}

// A store answers from every entry that it finds, even if it writes no other.
func TestOpenBringsAnyMarkUpToTheDatabase(t *testing.T) {
	damaged := encodeHighWater(7)
	damaged[0] ^= 1
	for name, data := range map[string][]byte{
		"behind": encodeHighWater(6), "missing": nil, "empty": {}, "cut short": encodeHighWater(7)[:5], "damaged": damaged,
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "mark")
			if data != nil {
				if err := os.WriteFile(path, data, 0o600); err != nil {
					t.Fatal(err)
				}
			}
			open(t, path, 7)
			wantHighWater(t, path, 7)
		})
	}
}

func TestARefusedOpenLeavesTheMarkAsItWas(t *testing.T) {
	path := filepath.Join(t.TempDir(), "mark")
	open(t, path, 7)
	if _, err := OpenHighWater(vfs.Default, path, 6); err == nil {
		t.Error("a database that has lost an entry is opened")
	}
	wantHighWater(t, path, 7)
}

func TestRaiseFailsIfTheMarkCannotBeWritten(t *testing.T) {
	m := open(t, filepath.Join(t.TempDir(), "mark"), 0)
	_ = m.file.Close()
	for range 2 {
		if m.Raise(1) == nil {
			t.Error("the entry would be answered")
		}
	}
}
