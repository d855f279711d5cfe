package datadir

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/onceward/onceward/internal/base/mangled"
)

// checkNewName refuses to make a store where it would probably be a second one,
// which would grant every key again. That is so if its path is mangled, or if a
// store exists under another spelling of the path.
func checkNewName(path string) error {
	if err := mangled.CheckPath(path); err != nil {
		return fmt.Errorf("no store is made in %q, because it %w; correct the path", path, err)
	}
	for dir, below := path, ""; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		for _, spelling := range otherSpellings(dir) {
			if twin := filepath.Join(spelling, below); Exists(twin) {
				return fmt.Errorf("no store is made in %q, because there is one in %q; stop that store and rename it", path, twin)
			}
		}
		below = filepath.Join(filepath.Base(dir), below)
	}
	return nil
}

// otherSpellings returns what is beside dir under a mangled form of its name.
func otherSpellings(dir string) (paths []string) {
	parent, name := filepath.Dir(dir), filepath.Base(dir)
	siblings, _ := os.ReadDir(parent) // A parent that cannot be listed may still be used.
	for _, sibling := range siblings {
		if other := sibling.Name(); other != name && strings.Contains(other, name) && mangled.Meant(other) == name {
			paths = append(paths, filepath.Join(parent, other))
		}
	}
	return paths
}
