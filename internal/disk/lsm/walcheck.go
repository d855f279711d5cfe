package lsm

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func isLog(name string) bool { return strings.HasSuffix(name, ".log") }

// checkLog refuses a database that has lost its write-ahead log, to a cleaner of
// "*.log" or a copy without them. Pebble would open it, less its latest writes.
func checkLog(fs vfs.FS, dir string) error {
	names, err := fs.List(dir)
	if err == nil && !slices.ContainsFunc(names, isLog) {
		return fmt.Errorf("%s has no .log file; those hold the latest records, so put them back", dir)
	}
	return err
}

// keptLogsFS puts off the removal of logs until the database is open. Pebble may
// remove those that it has replayed before it creates the next, and after a crash
// in between, [checkLog] would refuse a sound database.
type keptLogsFS struct {
	vfs.FS

	mu       sync.Mutex
	released bool
	kept     []string
}

func (fs *keptLogsFS) Unwrap() vfs.FS { return fs.FS }

func (fs *keptLogsFS) Remove(name string) error {
	fs.mu.Lock()
	keep := !fs.released && isLog(name)
	if keep && !slices.Contains(fs.kept, name) {
		fs.kept = append(fs.kept, name)
	}
	fs.mu.Unlock()
	if keep {
		return nil
	}
	return fs.FS.Remove(name)
}

// release removes what was kept. Call it once the next log is durable.
func (fs *keptLogsFS) release() (err error) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.released = true
	for _, name := range fs.kept {
		err = errors.Join(err, fs.FS.Remove(name))
	}
	return err
}
