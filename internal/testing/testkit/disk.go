package testkit

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Disk is a filesystem whose reported free space is set by the test.
type Disk struct {
	vfs.FS
	Free atomic.Uint64
}

// NewDisk returns the real filesystem, reporting 1 TiB free.
func NewDisk() *Disk {
	d := &Disk{FS: vfs.Default}
	d.Free.Store(1 << 40)
	return d
}

// GetDiskUsage implements [vfs.FS].
func (d *Disk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: d.Free.Load(), TotalBytes: 1 << 40}, nil
}

// CopyDir returns a copy of dir. If an idle store has dir open, the copy is what killing the
// store's process would leave.
func CopyDir(tb testing.TB, dir string) string {
	tb.Helper()
	for tries := 1; ; tries++ {
		copied := tb.TempDir()
		err := os.CopyFS(copied, os.DirFS(dir))
		if err == nil {
			return copied
		}
		// Even an idle store replaces a small file now and then, so a temporary file may vanish
		// during the copy. Try again if one did.
		if !os.IsNotExist(err) || tries == 3 {
			tb.Fatal(err)
		}
	}
}

// Damage yields copies of dir in which one file is damaged, each with a description of the damage.
// Every file in turn is removed, emptied and cut in half, and has a single byte changed at up to
// the given number of places.
func Damage(tb testing.TB, dir string, places int) iter.Seq2[string, string] {
	return func(yield func(copied, what string) bool) {
		err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			data, err := os.ReadFile(filepath.Join(dir, name))
			if err != nil {
				return err
			}
			for how, harm := range harms(data, places) {
				copied := CopyDir(tb, dir)
				if err := harm(filepath.Join(copied, name)); err != nil {
					return err
				}
				if !yield(copied, name+" "+how) {
					return fs.SkipAll
				}
				if err := os.RemoveAll(copied); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			tb.Fatal(err)
		}
	}
}

// harms returns the ways to damage a file that holds data, by description. It ignores trailing
// zeros, which are usually preallocated space that nothing reads.
func harms(data []byte, places int) map[string]func(path string) error {
	all := map[string]func(string) error{"lost": os.Remove}
	used := len(bytes.TrimRight(data, "\x00"))
	if used > 0 {
		all["emptied"] = func(path string) error { return os.Truncate(path, 0) }
		all["cut in half"] = func(path string) error { return os.Truncate(path, int64(used/2)) }
	}
	for offset := used - 1; offset >= 0; offset -= used/places + 1 {
		all[fmt.Sprint("changed at byte ", offset)] = func(path string) error {
			changed := bytes.Clone(data)
			changed[offset] ^= 0x10
			return os.WriteFile(path, changed, 0o600)
		}
	}
	return all
}

// Secret returns text that Pebble does not compress, so that [FilesWith] can find it.
func Secret() string { return rand.Text() + rand.Text() }

// FilesWith returns the files under dir that hold any of the texts. A store may have dir open.
func FilesWith(dir string, texts ...string) (paths []string) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		data, _ := os.ReadFile(path) // It may be a directory, or have just been deleted.
		if slices.ContainsFunc(texts, func(text string) bool { return bytes.Contains(data, []byte(text[8:40])) }) {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}
