package state

import (
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"

	"github.com/cockroachdb/pebble/v2"

	"github.com/onceward/onceward/engine/internal/rules"
)

// The journal is what makes a machine that syncs durable: the entries whose changes
// are still in the buffer, as they were given. One key for each entry is far less
// work for Pebble than two or three for each operation, and it can be synced while
// the entry is decided. The batch that writes the buffer deletes them.

// journal runs apply while the entry is being synced, and returns once both are done.
func (m *Machine) journal(entry Entry, apply func() error) error {
	data := entry.Encode()
	batch := m.db.NewBatch()
	if err := batch.Set(journalKey(entry.Index), data, nil); err != nil {
		return err
	}
	if err := m.db.ApplyNoSyncWait(batch, pebble.Sync); err != nil {
		return err
	}
	m.buffer.inJournal(entry.Index, len(data))
	runtime.Gosched() // on a busy machine, Pebble's goroutine would not start to sync until this one waited
	if err := errors.Join(apply(), batch.SyncWait(), batch.Close()); err != nil || m.cfg.OnSync == nil {
		return err
	}
	return m.cfg.OnSync(entry.Index)
}

func (b *buffer) inJournal(index uint64, size int) {
	const overhead = 128
	b.journaled = append(b.journaled, index)
	b.bytes += overhead + size/8 // most of an entry is counted again as changes
}

// replayJournal applies the entries that a crash has left in the journal.
func (m *Machine) replayJournal() (err error) {
	iter, err := m.db.NewIter(&pebble.IterOptions{LowerBound: journalSpace.start(), UpperBound: journalSpace.end()})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, iter.Close()) }()
	for iter.First(); iter.Valid(); iter.Next() {
		index := binary.BigEndian.Uint64(iter.Key()[1:])
		entry, err := decodeJournaled(index, m.buffer.Index, iter.Value())
		if err != nil {
			return err
		}
		if err := m.prepareFor(entry); err != nil {
			return err
		}
		m.buffer.inJournal(index, len(iter.Value()))
		if err := m.execute(entry, nil); err != nil {
			return err
		}
	}
	return m.write()
}

// lastEntry returns the index that a replay of the journal would end at. It fails at a gap.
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
		if last++; binary.BigEndian.Uint64(iter.Key()[1:]) != last {
			return 0, errLostWrite
		}
	}
	return last, nil
}

// decodeJournaled reads the entry at index, which must follow the one at last.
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
