package lsm

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func isWAL(name string) bool { return strings.HasSuffix(name, ".log") }

// checkWAL refuses a database that has no write-ahead log. That happens when a log cleaner deletes
// "*.log" files, or a copy leaves them out. Pebble v2.1.7 replays whichever logs it finds
// (open.go:379), so it would open the database without its latest writes.
func checkWAL(fs vfs.FS, dir string) error {
	names, err := fs.List(dir)
	if err == nil && !slices.ContainsFunc(names, isWAL) {
		return fmt.Errorf("%s has no .log file; those hold the latest records, so put them back", dir)
	}
	return err
}

// keepWALsFS defers the removal of write-ahead logs until the database is open.
//
// While it opens, Pebble v2.1.7 flushes the logs that it has replayed (open.go:534), which lets
// them be removed (compaction.go:1867), and only then creates the next log (open.go:541). A crash
// in between would leave a sound database with no log, and [checkWAL] would refuse it.
type keepWALsFS struct {
	vfs.FS

	mu       sync.Mutex
	released bool
	kept     []string
}

func (fs *keepWALsFS) Unwrap() vfs.FS { return fs.FS }

func (fs *keepWALsFS) Remove(name string) error {
	fs.mu.Lock()
	keep := !fs.released && isWAL(name)
	if keep && !slices.Contains(fs.kept, name) {
		fs.kept = append(fs.kept, name)
	}
	fs.mu.Unlock()
	if keep {
		return nil
	}
	return fs.FS.Remove(name)
}

// release carries out the deferred removals, and lets later ones through. Call it once the next
// log is durable.
func (fs *keepWALsFS) release() (err error) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.released = true
	for _, name := range fs.kept {
		err = errors.Join(err, fs.FS.Remove(name))
	}
	return err
}
