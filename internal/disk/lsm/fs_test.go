package lsm

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// write appends random pieces of up to largest bytes to f, and checks after each sync that the file starts with them.
// It returns the bytes that follow the pieces in the file.
func write(t *testing.T, f vfs.File, path string, pieces int, largest uint64) (rest []byte) {
	t.Helper()
	var written []byte
	random := rand.NewChaCha8([32]byte{byte(pieces)})
	for i := range pieces {
		piece := make([]byte, 1+random.Uint64()%[]uint64{10, page, 2 * page, largest}[i%4])
		_, _ = random.Read(piece)
		written = append(written, piece...)
		_, err := f.Write(piece)
		err = errors.Join(err, f.SyncData())
		stored, _ := os.ReadFile(path)
		var whole bool
		rest, whole = bytes.CutPrefix(stored, written)
		if err != nil || !whole {
			t.Fatalf("after piece %d, the file lacks some of what was written: %v", i, err)
		}
	}
	if err := f.Close(); err != nil {
		t.Fatal(err)
	}
	return rest
}

func TestZerosGoOnlyAheadOfALog(t *testing.T) {
	fs, first, second := workaroundFS{vfs.Default, new(reuse)}, filepath.Join(t.TempDir(), "1.log"), filepath.Join(t.TempDir(), "2.log")
	f, err := fs.Create(first, vfs.WriteCategoryUnspecified)
	if err != nil {
		t.Fatal(err)
	}
	if rest := write(t, f, first, 130, page); len(rest) == 0 || len(bytes.Trim(rest, "\x00")) > 0 {
		t.Errorf("%d bytes follow a small write, and must be zeros", len(rest))
	}
	f, err = fs.ReuseForWrite(first, second, vfs.WriteCategoryUnspecified)
	if err != nil {
		t.Fatal(err)
	}
	if rest := write(t, f, second, 40, 2*minZeros); len(rest) > 0 { // They go past the end of the old one.
		t.Errorf("%d bytes follow large writes, which gain nothing from zeros", len(rest))
	}
}

func TestASyncOfATableTakesInAllThatWasWritten(t *testing.T) {
	path := filepath.Join(t.TempDir(), "1.sst")
	f, err := workaroundFS{vfs.Default, new(reuse)}.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		t.Fatal(err)
	}
	if rest := write(t, f, path, 13, 2*minZeros); len(rest) > 0 {
		t.Errorf("it has %d bytes too many", len(rest))
	}
}
