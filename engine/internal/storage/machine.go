// Package storage keeps the records in Pebble and runs the rules on them.
//
// What always holds:
//   - An entry's writes, its index and the clock go in one Pebble batch, so
//     after any crash the state is exactly that of some entry.
//   - Readers see whole entries only, and if the machine syncs, only entries
//     that are synced. Pebble alone would show a batch before its sync ends.
//   - The first storage error stops the machine for good.
package storage

import (
	"errors"
	"fmt"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/onceward/onceward/internal/fault"
	"github.com/onceward/onceward/internal/machine"
)

// Machine is the [machine.Machine] on Pebble.
type Machine struct {
	cfg       machine.Config
	reclaimer *reclaimer

	// life is held shared to use the database, and alone to replace or close
	// it. Pebble panics on any use after Close.
	life        sync.RWMutex
	generations *generations
	db          *pebble.DB // nil once closed
	txn         *txn       // only Apply uses it

	// mu guards what readers see: the state after the last whole entry.
	mu   sync.RWMutex
	view *pebble.Snapshot
	meta meta
}

// Open opens the machine in cfg.Dir.
func Open(cfg machine.Config) (*Machine, error) {
	m := &Machine{cfg: cfg}
	m.reclaimer = newReclaimer(m)
	err := cfg.Latch.Guard(func() (err error) {
		if m.generations, err = openGenerations(cfg); err != nil {
			return err
		}
		if err := m.openDB(m.generations.current()); err != nil {
			return errors.Join(err, m.generations.close())
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("open the state in %s: %w", cfg.Dir, err)
	}
	m.reclaimer.start()
	return m, nil
}

func (m *Machine) openDB(dir string) (err error) {
	if m.db, err = openPebble(dir, m.cfg); err != nil {
		return err
	}
	at, err := loadMeta(m.db)
	if err != nil {
		return errors.Join(err, m.closeDB())
	}
	m.txn = newTxn()
	return m.publish(at)
}

func loadMeta(db *pebble.DB) (at meta, err error) {
	r, err := newReader(db)
	if err != nil {
		return at, err
	}
	defer func() { err = errors.Join(err, r.iter.Close()) }()
	if r.iter.SeekPrefixGE(metaSpace.start()) {
		at, err = decodeMeta(r.iter.Value())
	}
	if err = errors.Join(err, r.iter.Error()); err != nil {
		return at, err
	}
	at.NextExpiry, err = nextExpiry(r, at.sweptTo)
	return at, err
}

func (m *Machine) closeDB() error {
	db, view := m.db, m.view
	m.db, m.view = nil, nil
	if view == nil {
		return db.Close()
	}
	return errors.Join(view.Close(), db.Close())
}

// publish shows readers the database as it is now.
func (m *Machine) publish(at meta) error {
	view := m.db.NewSnapshot()
	m.mu.Lock()
	old := m.view
	m.view, m.meta = view, at
	m.mu.Unlock()
	if old == nil {
		return nil
	}
	return old.Close() // iterators that were opened on it stay valid
}

func (m *Machine) published() meta {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.meta
}

// Position implements [machine.Machine].
func (m *Machine) Position() machine.Position { return m.published().Position }

// use runs f while the database is open and sound.
func (m *Machine) use(f func() error) error {
	m.life.RLock()
	defer m.life.RUnlock()
	return m.guarded(f)
}

// guarded runs f, and stops the machine if it fails or panics.
func (m *Machine) guarded(f func() error) (err error) {
	if err := m.cfg.Latch.Err(); err != nil {
		return err
	}
	if m.db == nil {
		return fault.ErrClosed
	}
	defer m.cfg.Latch.Recover(&err)
	if err := f(); err != nil {
		return m.cfg.Latch.Trip(err)
	}
	return nil
}

// read runs f on the published state.
func (m *Machine) read(f func(*reader, meta) error) error {
	return m.use(func() error {
		r, at, err := m.openView()
		if err != nil {
			return err
		}
		return errors.Join(f(r, at), r.iter.Close())
	})
}

func (m *Machine) openView() (*reader, meta, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	r, err := newReader(m.view)
	return r, m.meta, err
}

// Close implements [machine.Machine].
func (m *Machine) Close() (err error) {
	m.reclaimer.stop()
	m.life.Lock()
	defer m.life.Unlock()
	defer m.cfg.Latch.Recover(&err)
	if m.db != nil {
		if !m.cfg.Sync && m.cfg.Latch.Err() == nil {
			err = m.db.Flush() // spares the next start a replay
		}
		err = errors.Join(err, m.closeDB())
	}
	return errors.Join(err, m.generations.close())
}
