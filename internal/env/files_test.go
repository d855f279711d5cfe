package env

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestATableIsReadAsAnyFileIs(t *testing.T) {
	path := filepath.Join(t.TempDir(), "1.sst")
	if err := os.WriteFile(path, []byte("0123456789"), 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := System().FS.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	for offset, want := range map[int64]string{0: "0123", 6: "6789", 8: "89", 10: ""} {
		got := make([]byte, 4)
		n, err := f.ReadAt(got, offset)
		if string(got[:n]) != want || errors.Is(err, io.EOF) != (n < len(got)) {
			t.Errorf("at %d: got %q, %v", offset, got[:n], err)
		}
	}
}
