package disk

import (
	"errors"
	"io"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Package durable makes changes to files and directories that survive a power
// loss once the call has returned.

// TempSuffix ends the name of a file that is still being written.
const TempSuffix = ".tmp"

// SyncDir makes the names in dir durable.
func SyncDir(fsys vfs.FS, dir string) error {
	f, err := fsys.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// MkdirAll creates dir and any missing parent, private to the user.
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

// Create writes a new file from r. Its name is durable after [SyncDir].
func Create(fsys vfs.FS, path string, r io.Reader) error {
	f, err := fsys.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	if _, err = io.Copy(f, r); err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// Rename moves a file or directory within its parent.
func Rename(fsys vfs.FS, from, to string) error {
	if err := fsys.Rename(from, to); err != nil {
		return err
	}
	return SyncDir(fsys, fsys.PathDir(to))
}

// Replace sets the contents of path atomically.
func Replace(fsys vfs.FS, path string, r io.Reader) error {
	if err := Create(fsys, path+TempSuffix, r); err != nil {
		return err
	}
	return Rename(fsys, path+TempSuffix, path)
}
