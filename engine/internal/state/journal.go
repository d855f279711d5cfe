package state

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"

	"github.com/cockroachdb/pebble/v2"

	"github.com/onceward/onceward/engine/internal/rules"
)

// The journal makes the embedded store durable. It holds, as they were given, the entries whose
// changes are still in the buffer, and a start after a crash applies them again. The Pebble batch
// that writes those changes also deletes the entries.
//
// Journaling an entry is one Pebble key, where its changes are two or three for each operation. The
// entry can also be synced while its operations are still being decided.

// journal runs apply while the entry is being synced, and returns once both are done.
func (m *Machine) journal(entry *Entry, apply func() error) error {
	data := entry.Encode()
	batch := m.db.NewBatch()
	if err := batch.Set(journalKey(entry.Index), data, nil); err != nil {
		return err
	}
	if err := m.db.ApplyNoSyncWait(batch, pebble.Sync); err != nil {
		return err
	}
	m.buffer.inJournal(entry.Index, len(data))
	// Let Pebble's goroutine start the sync. With every core busy, it would otherwise start only
	// when this goroutine blocks.
	runtime.Gosched()
	err := errors.Join(apply(), batch.SyncWait(), batch.Close())
	if err != nil || m.cfg.OnSync == nil {
		return err
	}
	return m.cfg.OnSync(entry.Index)
}

// inJournal notes an entry for the next Pebble batch to delete from the journal.
func (b *buffer) inJournal(index uint64, size int) {
	const overhead = 128
	b.journaled = append(b.journaled, index)
	b.bytes += overhead + size/8 // Most of the size is counted with the changes that it makes.
}

// replayJournal applies the entries that a crash has left in the journal.
func (m *Machine) replayJournal() (err error) {
	iter, err := m.db.NewIter(&pebble.IterOptions{LowerBound: journalSpace.start(), UpperBound: journalSpace.end()})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, iter.Close()) }()
	for iter.First(); iter.Valid(); iter.Next() {
		index := idOf(iter.Key())
		entry, err := decodeJournaled(index, m.buffer.Index, bytes.Clone(iter.Value()))
		if err != nil {
			return err
		}
		found, err := m.prepare(&entry)
		if err != nil {
			return err
		}
		m.buffer.inJournal(index, len(iter.Value()))
		if err := m.execute(&entry, found, nil); err != nil {
			return err
		}
	}
	return m.write()
}

// lastEntry returns the index that the state would have after a replay of the journal. It fails if
// the journal has a gap.
func lastEntry(db *pebble.DB) (_ uint64, err error) {
	at, err := loadMeta(db)
	if err != nil {
		return 0, err
	}
	iter, err := db.NewIter(&pebble.IterOptions{LowerBound: journalSpace.start(), UpperBound: journalSpace.end()})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, iter.Close()) }()
	last := at.Index
	for iter.First(); iter.Valid(); iter.Next() {
		last++
		if idOf(iter.Key()) != last {
			return 0, errLostWrite
		}
	}
	return last, nil
}

// decodeJournaled decodes the entry at index, which must be last+1.
func decodeJournaled(index, last uint64, data []byte) (Entry, error) {
	entry, err := DecodeEntry(index, data, rules.Latest)
	if err == nil && index != last+1 {
		err = fmt.Errorf("the entry before it is %d", last)
	}
	if err != nil {
		return Entry{}, fmt.Errorf("entry %d of the journal cannot be read: %w", index, err)
	}
	return entry, nil
}
