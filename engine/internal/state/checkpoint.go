package state

import (
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/internal/disk"
)

// Checkpoint writes a durable copy of the state to dir, mostly as hard links. The copy includes at
// least the entries up to the returned index.
func (m *Machine) Checkpoint(dir string) (index uint64, err error) {
	index = m.Position().Index
	if err := m.flushBuffer(); err != nil {
		return 0, err
	}
	if m.cfg.Sync {
		// Stop writes until the copy is made. Pebble v2.1.7 copies the live write-ahead log
		// (checkpoint.go:440), which is preallocated or recycled. If a write overtook the copying,
		// the copy would have zeros or stale bytes in its middle.
		m.applyMu.Lock()
		defer m.applyMu.Unlock()
		m.committing.Wait()
	}
	err = m.use(func() error {
		// Flush first, because with DisableWAL a checkpoint leaves out the memtable (Pebble
		// v2.1.7, checkpoint.go:165). The flush also makes the live state as durable as the
		// checkpoint, so that a restart need not restore from it.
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
	m.stopJobs()
	defer m.startJobs()
	m.dbMu.Lock()
	defer m.dbMu.Unlock()
	return m.failStop(func() error {
		if err := m.forgetScrubbed(); err != nil {
			return err
		}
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

// clone makes a durable copy of a checkpoint. Tables never change, so they are hard-linked.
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
