package disk

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Package highwater tells a damaged database from one that a crash has cut short.
//
// Pebble takes damage at the end of its write-ahead log for a write that never
// finished, and opens without what followed; Bolt believes any count in its last page.
// A key that was answered would then be absent. So the index of the last synced entry
// is also kept in a file of its own, and a database that has less is refused.
//
// The mark is written after the entry's own sync, so it is never too high, and before
// the entry is answered or acknowledged, so no answer is ahead of it. It is not synced,
// since that would double the syncs of every write. It outlives the process; after a
// loss of power it is as old as the system's last write-back.
//
// A mark that is missing, empty or damaged says nothing against the database. A restore
// leaves none, and a loss of power can leave any of these beside a sound database.
// [OpenHighWater] writes it afresh, so a store never runs without one.

const highWaterSize = 8 + crc32.Size // the index, and its checksum

// HighWater is the highest index that is known to be durable.
type HighWater struct {
	mu    sync.Mutex
	file  vfs.File
	index uint64
	err   error // of the first write that failed
}

// CheckHighWater fails if a database that ends at index has once had more, by the mark at path.
func CheckHighWater(fsys vfs.FS, path string, index uint64) error {
	f, err := fsys.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, highWaterSize))
	if err != nil || len(data) < highWaterSize {
		return err
	}
	if mark := binary.BigEndian.Uint64(data); bytes.Equal(data, encodeHighWater(mark)) && mark > index {
		return fmt.Errorf("it is damaged: it had synced entry %d, and now ends at %d", mark, index)
	}
	return nil
}

// OpenHighWater returns the mark at path, if the database passes [CheckHighWater]. It raises the mark to
// index, which must be durable: a crash may have come between that entry's sync and its
// mark, and the store is about to answer from it.
func OpenHighWater(fsys vfs.FS, path string, index uint64) (*HighWater, error) {
	if err := CheckHighWater(fsys, path, index); err != nil {
		return nil, err
	}
	f, err := fsys.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	m := &HighWater{file: f, index: index}
	if m.write(); m.err != nil {
		return nil, m.Close()
	}
	return m, nil
}

func encodeHighWater(index uint64) []byte {
	data := binary.BigEndian.AppendUint64(make([]byte, 0, highWaterSize), index)
	return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

func (m *HighWater) write() {
	_, err := m.file.WriteAt(encodeHighWater(m.index), 0)
	m.err = cmp.Or(m.err, err)
}

// Raise notes that the entry at index is durable. The entry must not be answered
// until Raise has returned, nor if it fails, which it does after any failed write.
func (m *HighWater) Raise(index uint64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if index > m.index {
		m.index = index
		m.write()
	}
	return m.err
}

// Forget must come before the entries after kept are deleted, up to the one at index.
// If none is kept before them, kept is zero.
func (m *HighWater) Forget(kept, index uint64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if index >= m.index {
		m.index = min(m.index, kept)
		m.write()
		return cmp.Or(m.err, m.file.Sync())
	}
	return m.err
}

// Close closes the file.
func (m *HighWater) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return cmp.Or(m.err, m.file.Close())
}
