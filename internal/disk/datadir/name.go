package datadir

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/internal/base/mangled"
)

// checkNewName refuses to create a store at a path that is probably a mistake for the path of an
// existing store, because the new store would grant every key again. It refuses a path that is
// mangled (see package mangled), and a path that has a store under a mangled spelling.
func checkNewName(fsys vfs.FS, path string) error {
	if err := mangled.CheckPath(path); err != nil {
		return fmt.Errorf("no store is made in %q, because it %w; correct the path", path, err)
	}
	for dir, below := path, ""; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		for _, spelling := range otherSpellings(fsys, dir) {
			if twin := filepath.Join(spelling, below); exists(fsys, twin) {
				return fmt.Errorf("no store is made in %q, because there is one in %q; stop that store and rename it", path, twin)
			}
		}
		below = filepath.Join(filepath.Base(dir), below)
	}
	return nil
}

// otherSpellings returns the siblings of dir whose names are mangled forms of dir's name.
func otherSpellings(fsys vfs.FS, dir string) (paths []string) {
	parent, name := filepath.Dir(dir), filepath.Base(dir)
	siblings, _ := fsys.List(parent) // not an error: a parent may be usable but not listable
	for _, other := range siblings {
		if other != name && strings.Contains(other, name) && mangled.Meant(other) == name {
			paths = append(paths, filepath.Join(parent, other))
		}
	}
	return paths
}
