// Package highwater tells a damaged database from one that a crash has cut short.
//
// Pebble takes damage at the end of its write-ahead log or of its manifest for a
// write that never finished, and opens without what followed; Bolt believes any
// count in its last page. A key that was answered would then be absent. So the index
// of the last synced entry is also kept in a file of its own, and a database that has
// less is refused.
//
// Raising the mark is not synced, which would double the cost of a write. It
// follows the entry's own sync, so it is never too high. It outlives the process;
// after a loss of power it is as old as the system's last write-back.
package highwater

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const size = 8 + crc32.Size // the index, and its checksum

// Mark is the highest index that is known to be durable.
type Mark struct {
	mu    sync.Mutex
	file  vfs.File
	index uint64
}

// Check fails if a database that ends at index has once had more, by the mark at path.
func Check(fsys vfs.FS, path string, index uint64) error {
	f, err := fsys.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, size))
	if err != nil || len(data) < size {
		return err
	}
	// One that is torn or damaged says nothing against the database.
	if mark := binary.BigEndian.Uint64(data); bytes.Equal(data, encode(mark)) && mark > index {
		return fmt.Errorf("it is damaged: it had synced entry %d, and now ends at %d", mark, index)
	}
	return nil
}

// Open returns the mark at path, if the database passes [Check].
func Open(fsys vfs.FS, path string, index uint64) (*Mark, error) {
	if err := Check(fsys, path, index); err != nil {
		return nil, err
	}
	f, err := fsys.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	return &Mark{file: f, index: index}, nil
}

func encode(index uint64) []byte {
	data := binary.BigEndian.AppendUint64(make([]byte, 0, size), index)
	return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

func (m *Mark) set(index uint64) error {
	m.index = index
	_, err := m.file.WriteAt(encode(index), 0)
	return err
}

// Raise notes that the entry at index is durable.
func (m *Mark) Raise(index uint64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.set(max(m.index, index))
}

// Forget must come before entries are deleted, up to the one at index.
func (m *Mark) Forget(index uint64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if index < m.index {
		return nil
	}
	return errors.Join(m.set(0), m.file.Sync())
}

// Close closes the file.
func (m *Mark) Close() error { return m.file.Close() }
