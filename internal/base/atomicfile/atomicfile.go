// Package atomicfile replaces a file atomically and durably, so that a reader sees either the old
// contents or the new. It is for files that users manage, such as certificates and backups. The
// files of a data directory go through package disk instead, whose filesystem tests can replace.
package atomicfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Write replaces the file at path, or creates it, with whatever write produces. If write fails,
// path is left as it was. If path is a symbolic link, its target is replaced.
//
// A replaced file keeps its owner, if the process may arrange that, and then gains no permission
// that it did not have. If the owner changes, the old permissions could shut the file's readers
// out, so the file gets mode, as a new one does.
func Write(path string, mode fs.FileMode, write func(io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	old, _ := os.Stat(path) // It is nil if there is no such file.
	if old != nil && !old.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*.tmp")
	if err != nil {
		return fmt.Errorf("write %s: %w", path, cmp.Or(errors.Unwrap(err), err))
	}
	defer os.RemoveAll(temp.Name())
	if old != nil && copyOwner(temp, old) {
		mode &= old.Mode()
	}
	err = write(temp)
	if err == nil {
		err = errors.Join(temp.Chmod(mode), temp.Sync())
	}
	if err := cmp.Or(err, temp.Close()); err != nil {
		return err
	}
	if err := os.Rename(temp.Name(), path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// WriteBytes is [Write] for contents that are already in memory.
func WriteBytes(path string, mode fs.FileMode, data []byte) error {
	return Write(path, mode, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}
