package state

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"time"

	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/disk"
)

// Erasing or sweeping a record only hides it: its bytes stay in older tables, logs and snapshots. A
// scrub rewrites those. An entry orders it, so that a node which was down does it later, and each node
// notes in a file of its own which order it has carried out.

const (
	// scrubInterval is how long after the last scrub the leader orders another.
	scrubInterval = 24 * time.Hour

	// spacePoll is how often a scrub that does not fit on the disk looks again.
	spacePoll = time.Second
)

// Scrubbed returns the index of the last entry whose scrub this node has finished.
func (m *Machine) Scrubbed() uint64 { return m.scrubbed.Load() }

func (c Config) scrubbedFile() string { return c.FS.PathJoin(c.Dir, "scrubbed") }

func (m *Machine) loadScrubbed() error {
	data, err := disk.ReadChecksummed(m.cfg.FS, m.cfg.scrubbedFile(), idSize+crc32.Size)
	if len(data) == idSize {
		m.scrubbed.Store(binary.BigEndian.Uint64(data))
	}
	return err
}

// forgetScrubbed must precede the install of a checkpoint, which may have been made before a scrub.
func (m *Machine) forgetScrubbed() error {
	m.scrubbed.Store(0)
	if err := m.cfg.FS.Remove(m.cfg.scrubbedFile()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// scrubInBackground rests after each scrub for as long as that took, because any writer can order one.
func (m *Machine) scrubInBackground(ctx context.Context) {
	for ctx.Err() == nil {
		index, began := m.Position().ScrubIndex, time.Now()
		if index <= m.Scrubbed() {
			select {
			case <-m.scrubOrdered:
			case <-ctx.Done():
			}
			continue
		}
		if m.scrub(ctx, index) != nil {
			return
		}
		backoff.Sleep(ctx, time.Since(began))
	}
}

// scrub fails only if ctx has ended or the machine has stopped.
func (m *Machine) scrub(ctx context.Context, index uint64) error {
	for !m.scrubFits() {
		if !m.scrubBlocked.Swap(true) {
			m.cfg.Logger.Warn("a scrub is waiting for room on the disk, so erased data is still in the files")
		}
		if !backoff.Sleep(ctx, spacePoll) {
			return ctx.Err()
		}
	}
	m.scrubBlocked.Store(false)
	if err := m.flushBuffer(); err != nil {
		return err
	}
	err := m.use(func() error { return unlessCancelled(m.db.Scrub(ctx, journalSpace.start(), expirySpace.end())) })
	if err == nil && ctx.Err() == nil {
		err = m.cfg.OnScrub(ctx, index)
	}
	if err := errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	return m.use(func() error {
		err := disk.Replace(m.cfg.FS, m.cfg.scrubbedFile(), bytes.NewReader(disk.AppendChecksum(appendID(nil, index))))
		if err == nil {
			m.scrubbed.Store(index)
		}
		return err
	})
}

// ScrubBlocked reports whether a scrub is waiting for room on the disk.
func (m *Machine) ScrubBlocked() bool { return m.scrubBlocked.Load() }

func (m *Machine) scrubFits() (fits bool) {
	_ = m.use(func() error {
		stored, err := m.db.EstimateDiskUsage(journalSpace.start(), expirySpace.end())
		fits = m.fitsRewrite(stored)
		return err
	})
	return fits
}

// fitsRewrite reports whether the disk has room for a compaction of a database of that size. It writes
// only the live data, which after a purge may be far less.
func (m *Machine) fitsRewrite(stored uint64) bool {
	m.mu.RLock()
	if m.published.counted {
		stored = min(stored, uint64(m.published.totalBytes))
	}
	m.mu.RUnlock()
	return m.cfg.Space.Read().Fits(stored)
}

func unlessCancelled(err error) error {
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}
