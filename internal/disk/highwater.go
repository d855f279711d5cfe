package disk

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// HighWater is a high-water mark: the index of the last entry that a database has synced, kept in
// a file of its own. A database that opens with fewer entries than that is damaged, and is refused.
//
// The databases cannot detect this loss themselves. Pebble v2.1.7 treats damage at the end of its
// write-ahead log as a write that a crash interrupted, and opens without the rest (open.go:960).
// bbolt v1.4.3 has no checksum on a page's count of elements (internal/common/page.go:34). In
// both cases a key that we had already granted would be absent, and would be granted again.
//
// The mark is written after the entry is synced, so it is never too high. It is written before
// the entry is answered or acknowledged, so no answer is ahead of it. Raising it does not sync
// the file, because that would double the syncs of every write. It therefore survives a killed
// process, but after a power loss it is only as recent as the kernel's last write-back.
//
// A file that is missing, empty or damaged is ignored, because a restore leaves no file, and a
// power loss can leave any of the three beside a sound database. [OpenHighWater] always rewrites
// the file, so a store never runs without one.
type HighWater struct {
	mu    Mutex
	file  vfs.File
	index uint64
	err   error // the first write error, which every later call returns
}

// CheckHighWater returns an error if the high-water mark at path is above index, the last entry
// that the database holds.
func CheckHighWater(fsys vfs.FS, path string, index uint64) error {
	const indexSize = 8
	data, err := ReadChecksummed(fsys, path, indexSize+crc32.Size)
	if err != nil || len(data) < indexSize {
		return err
	}
	if synced := binary.BigEndian.Uint64(data); synced > index {
		return fmt.Errorf("it is damaged: it had synced entry %d, and now ends at %d", synced, index)
	}
	return nil
}

// OpenHighWater runs [CheckHighWater], opens the file at path, and raises the mark to index, which
// must be durable. The mark may be lower than index if a crash came between that entry's sync and
// the write of the mark, and the store is about to give answers that depend on the entry.
func OpenHighWater(fsys vfs.FS, path string, index uint64) (*HighWater, error) {
	if err := CheckHighWater(fsys, path, index); err != nil {
		return nil, err
	}
	f, err := fsys.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	h := &HighWater{file: f}
	if err := h.set(index); err != nil {
		return nil, h.Close()
	}
	return h, nil
}

func encodeHighWater(index uint64) []byte {
	return AppendChecksum(binary.BigEndian.AppendUint64(make([]byte, 0, 8+crc32.Size), index))
}

// set writes index to the file, and returns the first error of this or any earlier write.
func (h *HighWater) set(index uint64) error {
	_, err := h.file.WriteAt(encodeHighWater(index), 0)
	h.index, h.err = index, cmp.Or(h.err, err)
	return h.err
}

// Raise records that the entry at index is durable. The caller must not answer the entry until
// Raise has returned nil. Once a write has failed, every call fails.
func (h *HighWater) Raise(index uint64) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if index > h.index {
		return h.set(index)
	}
	return h.err
}

// Lower must be called before deleting the entries after kept, up to and including deletedTo. If
// that deletes the marked entry, Lower moves the mark down to kept and syncs it, so that the
// shorter log is not mistaken for a damaged one. Pass zero for kept if no entry precedes the range.
func (h *HighWater) Lower(kept, deletedTo uint64) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if deletedTo >= h.index {
		return cmp.Or(h.set(min(h.index, kept)), h.file.Sync())
	}
	return h.err
}

// Close closes the file. It returns the first write error, if there was one.
func (h *HighWater) Close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return cmp.Or(h.err, h.file.Close())
}
