package datadir

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/onceward/onceward/internal/mangled"
)

// checkNewName refuses to make a store where it would probably be a second one,
// which would grant every key again. That is so if its path is mangled, or if a
// store exists under another spelling of the path.
//
// A parent that exists may have any name. The directory's own name is checked even
// if it exists, since a program may have made it a moment ago.
func checkNewName(path string) error {
	for dir, below := path, ""; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		name := filepath.Base(dir)
		_, missing := os.Stat(dir)
		if err := mangled.CheckName(name); err != nil && (dir == path || missing != nil) {
			return fmt.Errorf("no store is made in %q, because %q %w; correct the path", path, name, err)
		}
		for _, spelling := range otherSpellings(dir) {
			if twin := filepath.Join(spelling, below); Exists(twin) {
				return fmt.Errorf("no store is made in %q, because there is one in %q; correct the path, or stop that store and rename it", path, twin)
			}
		}
		below = filepath.Join(name, below)
	}
	return nil
}

// otherSpellings returns what is beside dir under the same name, but for mangling.
func otherSpellings(dir string) (paths []string) {
	parent, name := filepath.Dir(dir), filepath.Base(dir)
	meant := mangled.Meant(name)
	siblings, _ := os.ReadDir(parent) // A parent that cannot be listed may still be used.
	for _, sibling := range siblings {
		if other := sibling.Name(); other != name && strings.Contains(other, meant) && mangled.Meant(other) == meant {
			paths = append(paths, filepath.Join(parent, other))
		}
	}
	return paths
}
