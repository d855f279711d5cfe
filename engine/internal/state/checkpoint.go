package state

import (
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/internal/disk"
)

// Checkpoint makes dir a durable copy of the state, from hard links. The
// copy has applied at least the index that is returned.
func (m *Machine) Checkpoint(dir string) (index uint64, err error) {
	index = m.Position().Index
	if err := m.catchUp(); err != nil {
		return 0, err
	}
	if m.cfg.Sync {
		// Pebble copies its write-ahead log, in which a write overwrites zeros or an
		// older log. A copy that was overtaken would have those in its middle.
		m.changing.Lock()
		defer m.changing.Unlock()
		m.writing.Wait()
	}
	err = m.use(func() error {
		// Without a write-ahead log, a checkpoint would leave out the memtable.
		// The flush also makes the live state as durable as the checkpoint, so
		// that a restart need not restore from it.
		if err := m.db.Flush(); err != nil {
			return err
		}
		return m.db.Checkpoint(dir, pebble.WithFlushedWAL())
	})
	return index, err
}

// Restore replaces the state with a checkpoint, atomically and durably.
func (m *Machine) Restore(checkpoint string) error {
	defer m.scans.suspend()()
	m.stopChores()
	defer m.startChores()
	m.life.Lock()
	defer m.life.Unlock()
	return m.guarded(func() error {
		if err := m.closeDB(); err != nil {
			return err
		}
		err := m.generations.advance(func(dir string) error { return clone(m.cfg.FS, checkpoint, dir) })
		if err != nil {
			return err
		}
		return m.openDB(m.generations.current(), 0)
	})
}

// clone copies a checkpoint durably. Tables never change, so they are linked.
func clone(fs vfs.FS, from, to string) error {
	names, err := fs.List(from)
	if err != nil {
		return err
	}
	if err := disk.MkdirAll(fs, to); err != nil {
		return err
	}
	for _, name := range names {
		copyFile := vfs.Copy
		if strings.HasSuffix(name, ".sst") {
			copyFile = vfs.LinkOrCopy
		}
		if err := copyFile(fs, fs.PathJoin(from, name), fs.PathJoin(to, name)); err != nil {
			return err
		}
	}
	return disk.SyncDir(fs, to)
}
