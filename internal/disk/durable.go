package disk

import (
	"errors"
	"io"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// TempSuffix ends the name of a file or directory that is incomplete, and must not be read.
const TempSuffix = ".tmp"

// SyncDir syncs dir, so that the files created, renamed or removed in it stay so after a power loss.
func SyncDir(fsys vfs.FS, dir string) error {
	f, err := fsys.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// MkdirAll durably creates dir and any missing parents. Only their owner can access them.
func MkdirAll(fsys vfs.FS, dir string) error {
	if _, err := fsys.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := fsys.PathDir(dir)
	if parent != dir {
		if err := MkdirAll(fsys, parent); err != nil {
			return err
		}
	}
	if err := fsys.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return SyncDir(fsys, parent)
}

// Create writes a new file from r and syncs its contents. The file itself can still vanish in a
// power loss until the caller has called [SyncDir] on its directory.
func Create(fsys vfs.FS, path string, r io.Reader) error {
	f, err := fsys.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, r)
	if err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// Rename durably renames a file or directory. Both paths must be in the same directory.
func Rename(fsys vfs.FS, from, to string) error {
	if err := fsys.Rename(from, to); err != nil {
		return err
	}
	return SyncDir(fsys, fsys.PathDir(to))
}

// Replace sets the contents of path atomically and durably, by way of a temporary file.
func Replace(fsys vfs.FS, path string, r io.Reader) error {
	if err := Create(fsys, path+TempSuffix, r); err != nil {
		return err
	}
	return Rename(fsys, path+TempSuffix, path)
}

// ReadFile returns the contents of a file.
func ReadFile(fsys vfs.FS, path string) ([]byte, error) {
	f, err := fsys.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(f)
}
