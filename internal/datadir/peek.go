package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Peek returns the identity of the directory at path, or the zero Identity if it has
// none. It creates nothing and takes no lock, so the directory may be in use.
func Peek(path string) (Identity, error) {
	file := filepath.Join(path, identityFile)
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return Identity{}, nil
	} else if err != nil {
		return Identity{}, err
	}
	id, err := decodeIdentity(data)
	if err != nil {
		return Identity{}, fmt.Errorf("%s %w", file, err)
	}
	return id, nil
}

// IsNew reports whether the directory has yet to become part of any store. That is so
// if it has no identity, if its first start was cut short, or if its node never joined.
func (id Identity) IsNew() bool {
	return id.ClusterID == "" && (id.Mode == "" || id.Mode == Standalone || id.Mode == Cluster)
}
