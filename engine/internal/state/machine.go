// Package state is the store's state machine: it keeps the records in Pebble, and applies log
// entries to them by the rules. The embedded store and every node of a cluster run the same one.
//
// A change passes through these stages:
//   - [Machine.Apply] decides each operation of an entry (apply.go), and puts the changed records
//     in the buffer, which is in memory (buffer.go, layer.go).
//   - An embedded store also syncs the entry to a journal (journal.go). In a cluster, the Raft log
//     has already made the entry durable.
//   - The events of the change (events.go) and the totals of its namespace (namespace.go) go with it.
//   - Once the buffer holds 1 MiB, it goes to Pebble as one batch (write.go, keys.go).
//
// A read tries a Bloom filter, then the layers in memory, and then Pebble (readstate.go).
//
// These invariants always hold:
//   - A Pebble batch holds whole entries, together with the index and clock of the last of them.
//     After any crash, the state is therefore exactly the state after some entry.
//   - Readers see only whole entries, and with [Config.Sync] only synced ones. Lookups never wait
//     for Apply, and Apply never waits for lookups.
//   - The first storage error stops the machine for good.
package state

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/disk/lsm"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/internal/proto/fault"
)

// Machine is the store's state machine. Its state is a function of the entries applied to it, and
// of nothing else, except that a restored store starts out paused.
//
// A storage error sets [Config.Fatal]. Every method then fails, and a call that is in progress may
// never return, so call the methods on goroutines that can be left behind.
type Machine struct {
	cfg       Config
	reclaimer *reclaimer // compacts the database after large sweeps
	scans     scans      // the backups and hashes that are reading the whole state

	// Four jobs run in the background: the reclaimer, the builder of Bloom filters, the scout and the scrub.
	scrubOrdered chan struct{}
	scrubbed     atomic.Uint64
	scrubBlocked atomic.Bool
	filterFull   chan struct{}
	scouting     chan *survey
	deleted      atomic.Int64 // how many records have been swept, which sets the scout's pace
	jobs         sync.WaitGroup
	cancelJobs   context.CancelFunc

	// dbMu is held for reading while the database is in use, and for writing to replace or close
	// it, because Pebble panics on any use after Close.
	dbMu        disk.Mutex
	generations *generations // says which directory holds the database; a restore makes a new one
	db          *lsm.DB      // nil once closed

	// applyMu is held to apply an entry, or to hand the buffer to Pebble.
	applyMu    disk.Mutex
	buffer     *buffer
	committing sync.WaitGroup // waits for the Pebble batch that is being committed

	// Index of the link key in the last Pebble batch; see links.go. Only the one running commit
	// uses it, so it needs no lock.
	link uint64

	// mu protects published, which is what readers see: the buffer after its last whole entry.
	mu        sync.RWMutex
	published view

	applying, reading disk.Progress // of Apply, and of Read

	// A copy of published.Clock for Pebble's own goroutines, which must not wait for mu.
	clock atomic.Int64
}

// Open opens the machine in cfg.Dir.
func Open(cfg Config) (*Machine, error) {
	m := &Machine{cfg: cfg, filterFull: make(chan struct{}, 1), scouting: make(chan *survey, 1), scrubOrdered: make(chan struct{}, 1)}
	// Pebble holds writes back when its flushes or compactions fall behind. An entry that waits for
	// those has not stalled, as long as they go on writing.
	m.cfg.FS = m.applying.NotingWrites(cfg.FS)
	m.reclaimer = newReclaimer(m)
	m.scans.renew()
	err := cfg.Fatal.Run(func() (err error) {
		m.generations, err = openGenerations(cfg)
		if err != nil {
			return err
		}
		dir := m.generations.current()
		// Look for a lost write-ahead log while the database is read-only. Opened for writing,
		// Pebble would skip that log for good, and putting it back would no longer help. A
		// restored state may have such logs too, if an embedded store has opened it.
		if cfg.Sync && !cfg.Create || cfg.Restored != 0 {
			err = lsm.Read(cfg.FS, dir, true, func(db *pebble.DB) error { return checkNoneLost(db, cfg) })
		}
		if err == nil {
			err = m.loadScrubbed()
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
	m.startJobs()
	return m, nil
}

func (m *Machine) startJobs() {
	var ctx context.Context
	ctx, m.cancelJobs = context.WithCancel(context.Background())
	m.jobs.Go(func() { m.reclaimer.run(ctx) })
	m.jobs.Go(func() { m.maintainFilter(ctx) })
	m.jobs.Go(func() { m.scout(ctx) })
	if m.cfg.OnScrub != nil {
		m.jobs.Go(func() { m.scrubInBackground(ctx) })
	}
}

func (m *Machine) stopJobs() {
	m.cancelJobs()
	m.jobs.Wait()
}

// openDB opens the database in dir, and replays its journal. If restored is not zero, it also
// pauses the store; see [Config.Restored].
func (m *Machine) openDB(dir string, restored clock.Time) (err error) {
	m.db, err = openPebble(dir, m.cfg, func() clock.Time { return clock.Time(m.clock.Load()) })
	if err != nil {
		return err
	}
	at, err := loadMeta(m.db.DB)
	if err == nil {
		m.link, err = lastLink(m.db.DB)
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
	at, err = r.meta()
	if err == nil {
		at.NextExpiry, err = nextExpiry(r, at.sweptTo)
	}
	return at, errors.Join(err, r.close())
}

func (m *Machine) closeDB() error {
	m.committing.Wait()
	db := m.db
	m.db = nil
	return db.Close()
}

// Stalled returns how long an entry or the lookups have been waiting without progress.
func (m *Machine) Stalled() time.Duration { return max(m.applying.Stalled(), m.reading.Stalled()) }

// flushBuffer makes sure that Pebble has every entry applied so far.
func (m *Machine) flushBuffer() error { return m.change(m.write) }

// change is like [Machine.use], for an f that alters the buffer. If f fails, the fatal error is set
// before the lock is released, so nobody can write what f has left half done.
func (m *Machine) change(f func() error) error {
	m.applyMu.Lock()
	defer m.applyMu.Unlock()
	return m.use(f)
}

// use runs f, and keeps the database from being closed or replaced meanwhile.
func (m *Machine) use(f func() error) error {
	m.dbMu.RLock()
	defer m.dbMu.RUnlock()
	return m.failStop(f)
}

// failStop runs f, unless the machine is closed or has failed. An error or a panic in f stops the
// machine.
func (m *Machine) failStop(f func() error) (err error) {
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
	m.stopJobs()
	m.dbMu.Lock()
	defer m.dbMu.Unlock()
	defer m.cfg.Fatal.Recover(&err)
	if m.db != nil {
		if m.cfg.Fatal.Err() == nil {
			err = errors.Join(m.write(), m.db.Flush()) // spares the next start a replay
		}
		err = errors.Join(err, m.closeDB())
	}
	return errors.Join(err, m.generations.close())
}
