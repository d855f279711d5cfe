// Package storage keeps the records in Pebble and runs the rules on them.
//
// What always holds:
//   - A Pebble batch holds whole entries, with the last one's index and clock,
//     so after any crash the state is exactly that of some entry.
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
	hashing   hashing

	// life is held shared to use the database, and alone to replace or close
	// it. Pebble panics on any use after Close.
	life        sync.RWMutex
	generations *generations
	db          *pebble.DB // nil once closed

	// changing is held to apply an entry, or to write the buffer.
	changing sync.Mutex
	buffer   *buffer

	// mu guards what readers see.
	mu       sync.RWMutex
	view     *pebble.Snapshot // the database, after its last write
	viewMeta meta
	applied  machine.Position // the buffer's, after its last whole entry
}

// Open opens the machine in cfg.Dir.
func Open(cfg machine.Config) (*Machine, error) {
	m := &Machine{cfg: cfg, hashing: hashing{interrupt: make(chan struct{})}}
	m.reclaimer = newReclaimer(m)
	err := cfg.Latch.Guard(func() (err error) {
		if m.generations, err = openGenerations(cfg); err != nil {
			return err
		}
		if err = checkLog(m.generations.current(), cfg); err == nil {
			err = m.openDB(m.generations.current())
		}
		if err != nil {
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
	m.buffer = newBuffer(at)
	return m.publish()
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

// publish shows readers the database, which must have all of the buffer.
func (m *Machine) publish() error {
	view := m.db.NewSnapshot()
	m.mu.Lock()
	old := m.view
	m.view, m.viewMeta, m.applied = view, m.buffer.meta, m.buffer.Position
	m.mu.Unlock()
	if old == nil {
		return nil
	}
	return old.Close() // iterators that were opened on it stay valid
}

// Position implements [machine.Machine].
func (m *Machine) Position() machine.Position {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.applied
}

// catchUp makes sure that the database has every entry applied so far.
func (m *Machine) catchUp() error {
	m.mu.RLock()
	behind := m.viewMeta.Index < m.applied.Index
	m.mu.RUnlock()
	if !behind {
		return nil
	}
	return m.change(m.write)
}

// change is use, for an f that alters the buffer. If f fails, the latch trips
// before anybody else can write what it has left half done.
func (m *Machine) change(f func() error) error {
	m.changing.Lock()
	defer m.changing.Unlock()
	return m.use(f)
}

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

// read runs f on a state that has every entry applied so far.
func (m *Machine) read(f func(*reader, meta) error) error {
	if err := m.catchUp(); err != nil {
		return err
	}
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
	return r, m.viewMeta, err
}

// Close implements [machine.Machine].
func (m *Machine) Close() (err error) {
	defer m.hashing.suspend()()
	m.reclaimer.stop()
	m.life.Lock()
	defer m.life.Unlock()
	defer m.cfg.Latch.Recover(&err)
	if m.db != nil {
		if m.cfg.Latch.Err() == nil {
			err = errors.Join(m.write(), m.db.Flush()) // spares the next start a replay
		}
		err = errors.Join(err, m.closeDB())
	}
	return errors.Join(err, m.generations.close())
}
