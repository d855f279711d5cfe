package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Peek returns the identity of the directory at path, or the zero Identity if it is
// missing or empty. Anything else is an error, since it may be a store that is damaged or
// out of reach. Peek creates nothing and takes no lock, so the directory may be in use.
func Peek(path string) (Identity, error) {
	file := filepath.Join(path, identityFile)
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return Identity{}, checkEmpty(path)
	} else if err != nil {
		return Identity{}, err
	}
	id, err := decodeIdentity(data)
	if err != nil {
		return Identity{}, fmt.Errorf("%s %w", file, err)
	}
	return id, nil
}

// checkEmpty fails unless path, which has no identity, is missing or has no files that count.
func checkEmpty(path string) error {
	if err := (&Dir{path: filepath.Clean(path)}).checkOurs(); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// The path only seems to be missing if any part of it is a dangling link.
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if target, err := os.Readlink(path); err == nil {
			if _, err := os.Stat(path); err != nil {
				return fmt.Errorf("%s is a link to %s, which is missing; check that its volume is mounted", path, target)
			}
		}
	}
	return nil
}

// IsNew reports whether the directory has yet to become part of any store. That is so
// if it has no identity, if its first start was cut short, or if its node never joined.
func (id Identity) IsNew() bool {
	return id.ClusterID == "" && (id.Mode == "" || id.Mode == Standalone || id.Mode == Cluster)
}
