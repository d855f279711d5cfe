package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Peek returns the identity of the directory at path, or the zero Identity if the directory is
// missing or empty. Any other directory without a readable identity is an error, because it may
// hold a store that is damaged or out of reach. Peek creates nothing and takes no lock, so it
// works on a directory that is in use.
func Peek(path string) (Identity, error) {
	id, err := readIdentity(vfs.Default, path)
	if errors.Is(err, fs.ErrNotExist) {
		return Identity{}, checkEmpty(path)
	}
	return id, err
}

// checkEmpty returns an error unless path, which has no identity, is really missing or empty.
func checkEmpty(path string) error {
	if err := checkOurs(vfs.Default, filepath.Clean(path)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// If part of the path is a dangling link, the store may be on a volume that is not mounted.
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if target, err := os.Readlink(path); err == nil {
			if _, err := os.Stat(path); err != nil {
				return fmt.Errorf("%s is a link to %s, which is missing; check that its volume is mounted", path, target)
			}
		}
	}
	return nil
}
