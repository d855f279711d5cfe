package logstore

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/internal/disk"
)

const (
	largeEntry  = 128 << 10 // an entry with more data than this gets a file of its own
	largeSuffix = ".large"  // appended to the log's path to name the directory of those files
	largeName   = "%d-%d"   // index and term, which together identify an entry's data
	syncStep    = 512 << 10 // how much of a file is synced between two reports of progress
)

// largeEntries keeps the data of each large entry in a file of its own. The log then holds the
// entry without its data.
//
// Bolt rewrites its last leaf page with every append, and bbolt v1.4.3 never splits a leaf with
// fewer than five elements (node.go:232). After an entry of 8 MiB, each of the next four appends
// would also write 8 MiB. That includes a new leader's no-op, so on a slow disk no leader would
// last. Pebble would write the data twice, and the first write could report no progress, so it
// would look like a stalled disk.
//
// A file is durable before the log refers to it, and is removed only after the log has stopped
// referring to it. A file that a crash orphans is removed when the log is truncated past it.
type largeEntries struct {
	fs  vfs.FS
	dir string

	// A reader holds removal for reading from when it finds an entry in the log until it has read
	// the file, so that the file cannot be removed in between.
	removal disk.Mutex
}

func (l *largeEntries) path(log *raft.Log) string {
	return filepath.Join(l.dir, fmt.Sprintf(largeName, log.Index, log.Term))
}

// put writes the entry's data durably, and calls progress after each sync. It does not truncate an
// existing file, which has the same data and may still be referred to by the log.
func (l *largeEntries) put(log *raft.Log, progress func()) error {
	f, err := l.fs.OpenReadWrite(l.path(log), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	for chunk := range slices.Chunk(log.Data, syncStep) {
		_, err := f.Write(chunk)
		if err == nil {
			err = f.Sync()
		}
		if err != nil {
			return errors.Join(err, f.Close())
		}
		progress()
	}
	return errors.Join(f.Close(), disk.SyncDir(l.fs, l.dir))
}

// get fills in log.Data from the entry's file.
func (l *largeEntries) get(log *raft.Log) (err error) {
	log.Data, err = disk.ReadFile(l.fs, l.path(log))
	if err != nil {
		return fmt.Errorf("entry %d: %w; %s", log.Index, err, remedy)
	}
	return nil
}

// remove deletes the files of the entries with an index in [from, to].
func (l *largeEntries) remove(from, to uint64) error {
	l.removal.Lock()
	defer l.removal.Unlock()
	names, err := l.fs.List(l.dir)
	for _, name := range names {
		var index, term uint64
		n, _ := fmt.Sscanf(name, largeName, &index, &term)
		if n == 2 && from <= index && index <= to {
			err = errors.Join(err, l.fs.Remove(filepath.Join(l.dir, name)))
		}
	}
	return err
}
