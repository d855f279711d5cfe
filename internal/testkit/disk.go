package testkit

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/internal/highwater"
)

// Disk is a filesystem that reports as much free space as a test says.
type Disk struct {
	vfs.FS
	Free atomic.Uint64
}

// NewDisk returns the system's filesystem, with plenty free.
func NewDisk() *Disk {
	d := &Disk{FS: vfs.Default}
	d.Free.Store(1 << 40)
	return d
}

// GetDiskUsage implements [vfs.FS].
func (d *Disk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: d.Free.Load(), TotalBytes: 1 << 40}, nil
}

// CopyDir returns a copy of dir. If a store has that open and is idle, the copy is what
// killing its process would leave.
func CopyDir(tb testing.TB, dir string) string {
	tb.Helper()
	copied := tb.TempDir()
	if err := os.CopyFS(copied, os.DirFS(dir)); err != nil {
		tb.Fatal(err)
	}
	return copied
}

// AwaitMark waits until the high-water mark at path has been written up to index.
func AwaitMark(tb testing.TB, path string, index uint64) {
	tb.Helper()
	Eventually(tb, "the mark is written", func() bool { return highwater.Check(vfs.Default, path, index-1) != nil })
}

// Damage yields copies of dir that each have one byte changed, and says which. For each
// file there are up to so many, spread over what it holds before its final zeros.
func Damage(tb testing.TB, dir string, perFile int) iter.Seq2[string, string] {
	return func(yield func(copied, what string) bool) {
		_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, _ error) error {
			if entry.IsDir() {
				return nil
			}
			data, err := os.ReadFile(filepath.Join(dir, name))
			used := len(bytes.TrimRight(data, "\x00"))
			for offset := used - 1; offset >= 0 && err == nil; offset -= used/perFile + 1 {
				copied := CopyDir(tb, dir)
				data[offset] ^= 0x10
				err = os.WriteFile(filepath.Join(copied, name), data, 0o600)
				data[offset] ^= 0x10
				if !yield(copied, fmt.Sprintf("byte %d of %s", offset, name)) {
					return fs.SkipAll
				}
				err = errors.Join(err, os.RemoveAll(copied))
			}
			if err != nil {
				tb.Fatal(err)
			}
			return nil
		})
	}
}
