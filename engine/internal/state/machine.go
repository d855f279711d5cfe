// Package state keeps the records in Pebble and runs the rules on them.
//
// What always holds:
//   - A Pebble batch holds whole entries, with the last one's index and clock,
//     so after any crash the state is exactly that of some entry.
//   - Readers see whole entries only, and if the machine syncs, only entries
//     that are synced. Lookups never wait for Apply, nor Apply for them.
//   - The first storage error stops the machine for good.
package state

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/onceward/onceward/internal/disk/lsm"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/internal/proto/fault"
)

// Machine is the store's state machine. Its state is a function of the entries
// applied to it and of nothing else.
//
// A storage fault trips the latch, after which every method fails, and one in
// progress may never return. Call them on goroutines that can be left behind.
type Machine struct {
	cfg       Config
	reclaimer *reclaimer
	scans     scans

	// The reclaimer and the builder of filters run in the background.
	filterFull chan struct{}
	chores     sync.WaitGroup
	endChores  context.CancelFunc

	// life is held shared to use the database, and alone to replace or close
	// it. Pebble panics on any use after Close.
	life        sync.RWMutex
	generations *generations
	db          *pebble.DB // nil once closed

	// changing is held to apply an entry, or to write the buffer.
	changing sync.Mutex
	buffer   *buffer
	writing  sync.WaitGroup // the write that was started last
	link     uint64         // the last write's; the next has it to itself

	// mu guards what readers see.
	mu    sync.RWMutex
	shown view // the buffer's, after its last whole entry

	clock atomic.Int64 // the one shown, for Pebble's goroutines, which must not wait for mu
}

// Open opens the machine in cfg.Dir.
func Open(cfg Config) (*Machine, error) {
	m := &Machine{cfg: cfg, filterFull: make(chan struct{}, 1)}
	m.reclaimer = newReclaimer(m)
	m.scans.renew()
	err := cfg.Fatal.Run(func() (err error) {
		if m.generations, err = openGenerations(cfg); err != nil {
			return err
		}
		dir := m.generations.current()
		if cfg.Sync && !cfg.Create || cfg.Restored != 0 { // a restored state may have been used alone
			// Opened for writing, Pebble would pass over a missing log for good.
			err = lsm.Read(cfg.FS, dir, true, func(db *pebble.DB) error { return checkNoneLost(db, cfg) })
		}
		if err == nil {
			err = m.openDB(dir, cfg.Restored)
		}
		if err != nil {
			return errors.Join(err, m.generations.close())
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("open the state in %s: %w", cfg.Dir, err)
	}
	m.startChores()
	return m, nil
}

func (m *Machine) startChores() {
	var ctx context.Context
	ctx, m.endChores = context.WithCancel(context.Background())
	m.chores.Go(func() { m.reclaimer.run(ctx) })
	m.chores.Go(func() { m.keepFilter(ctx) })
}

func (m *Machine) stopChores() {
	m.endChores()
	m.chores.Wait()
}

func (m *Machine) openDB(dir string, restored clock.Time) (err error) {
	if m.db, err = openPebble(dir, m.cfg, func() clock.Time { return clock.Time(m.clock.Load()) }); err != nil {
		return err
	}
	at, err := loadMeta(m.db)
	if err == nil {
		m.link, err = lastLink(m.db)
	}
	if err == nil {
		m.buffer = newBuffer(at, m.cfg.Sync)
		err = m.replayJournal()
	}
	if err == nil && restored != 0 {
		err = m.pause(restored)
	}
	if err != nil {
		return errors.Join(err, m.closeDB())
	}
	m.publish()
	return nil
}

func loadMeta(db *pebble.DB) (at meta, err error) {
	r, err := newReader(db)
	if err != nil {
		return at, err
	}
	if at, err = r.meta(); err == nil {
		at.NextExpiry, err = nextExpiry(r, at.sweptTo)
	}
	return at, errors.Join(err, r.close())
}

func (m *Machine) closeDB() error {
	m.writing.Wait()
	db := m.db
	m.db = nil
	return db.Close()
}

// catchUp makes sure that the database has every entry applied so far.
func (m *Machine) catchUp() error { return m.change(m.write) }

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
	if err := m.cfg.Fatal.Err(); err != nil {
		return err
	}
	if m.db == nil {
		return fault.ErrClosed
	}
	defer m.cfg.Fatal.Recover(&err)
	if err := f(); err != nil {
		return m.cfg.Fatal.Set(err)
	}
	return nil
}

// Close writes the buffer to Pebble, and closes the database.
func (m *Machine) Close() (err error) {
	defer m.scans.suspend()()
	m.stopChores()
	m.life.Lock()
	defer m.life.Unlock()
	defer m.cfg.Fatal.Recover(&err)
	if m.db != nil {
		if m.cfg.Fatal.Err() == nil {
			err = errors.Join(m.write(), m.db.Flush()) // spares the next start a replay
		}
		err = errors.Join(err, m.closeDB())
	}
	return errors.Join(err, m.generations.close())
}
