package sim

import (
	"maps"
	"slices"
)

// inode is a file or a directory. It holds its present contents, and enough to tell what they were
// at its last sync.
type inode struct {
	data        []byte
	syncedSize  int
	overwritten []extent // the synced bytes that writes have since replaced, oldest first

	// These are nil for a file.
	names, syncedNames names
	unsynced           []names // the changes since the last sync, each of which is atomic

	bolt, syncedBolt boltState // only in the stand-in for a Bolt file
}

type extent struct {
	offset int
	data   []byte
}

// names is the entries of a directory, or a change to them, in which nil removes a name.
type names map[string]*inode

func (ns names) apply(change names) {
	for name, n := range change {
		if n == nil {
			delete(ns, name)
		} else {
			ns[name] = n
		}
	}
}

func newDir() *inode { return &inode{names: names{}, syncedNames: names{}} }

func (n *inode) change(change names) {
	n.names.apply(change)
	n.unsynced = append(n.unsynced, change)
}

func (n *inode) write(p []byte, offset int) {
	end := offset + len(p)
	if offset < n.syncedSize {
		old := extent{offset, slices.Clone(n.data[offset:min(end, n.syncedSize)])}
		// Only the oldest copy matters, so a place that is written again and again needs just one.
		if last := len(n.overwritten) - 1; last < 0 || n.overwritten[last].offset != offset || len(n.overwritten[last].data) < len(old.data) {
			n.overwritten = append(n.overwritten, old)
		}
	}
	n.data = append(n.data, make([]byte, max(0, end-len(n.data)))...)
	copy(n.data[offset:], p)
}

func (n *inode) sync() {
	n.syncedSize, n.overwritten, n.syncedBolt = len(n.data), nil, n.bolt
	n.syncedNames, n.unsynced = maps.Clone(n.names), nil
}

// syncedData returns the file as it was at its last sync.
func (n *inode) syncedData() []byte {
	data := slices.Clone(n.data[:n.syncedSize])
	for _, old := range slices.Backward(n.overwritten) {
		copy(data[old.offset:], old.data)
	}
	return data
}
