package logstore

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/internal/disk"
)

const (
	largeEntry  = 128 << 10 // data over this size is kept apart
	largeSuffix = ".large"  // added to the log's path, it names their directory
	largeName   = "%d-%d"   // index and term, which determine the data
	syncStep    = 512 << 10 // of a large entry, between two signs of progress
)

// largeEntries keeps the data of each large entry in a file of its own.
//
// Bolt rewrites the last leaf with every append, and splits no leaf of under five
// elements. After an entry of 8 MiB the next four would each cost 8 MiB too, a
// new leader's no-op included, and on a slow disk no leader would last.
// Pebble would write it twice, and the first time with no sign of progress.
//
// A file is durable before the log refers to it, and is removed only once the log no
// longer does. One that a crash orphans goes when the log is truncated past it.
type largeEntries struct {
	dir string

	// removal is read-locked from finding an entry in the log to reading its file.
	removal sync.RWMutex
}

func (l *largeEntries) path(log *raft.Log) string {
	return filepath.Join(l.dir, fmt.Sprintf(largeName, log.Index, log.Term))
}

// put makes the entry's data durable, and calls progress after each step. A
// file of that name already has the same data, so it is not truncated.
func (l *largeEntries) put(log *raft.Log, progress func()) error {
	f, err := os.OpenFile(l.path(log), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	for step := range slices.Chunk(log.Data, syncStep) {
		if _, err = f.Write(step); err == nil {
			err = f.Sync()
		}
		if err != nil {
			return errors.Join(err, f.Close())
		}
		progress()
	}
	return errors.Join(f.Close(), disk.SyncDir(vfs.Default, l.dir))
}

func (l *largeEntries) get(log *raft.Log) (err error) {
	if log.Data, err = os.ReadFile(l.path(log)); err != nil {
		return fmt.Errorf("entry %d: %w; %s", log.Index, err, remedy)
	}
	return nil
}

// remove deletes the files of a range of indexes.
func (l *largeEntries) remove(from, to uint64) error {
	l.removal.Lock()
	defer l.removal.Unlock()
	files, err := os.ReadDir(l.dir)
	for _, file := range files {
		var index, term uint64
		if n, _ := fmt.Sscanf(file.Name(), largeName, &index, &term); n == 2 && from <= index && index <= to {
			err = errors.Join(err, os.Remove(filepath.Join(l.dir, file.Name())))
		}
	}
	return err
}
