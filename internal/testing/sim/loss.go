package sim

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
)

// sector is the most that a disk writes atomically.
const sector = 512

// Kept is the chance, in percent, that a power loss spares a change that was not synced. The chance
// is drawn for each sector of a file, each change to a directory, and each Bolt file. A later
// change can therefore survive an earlier one, and a write can be torn anywhere.
type Kept int

// These are the special values of [Kept].
const (
	Nothing    Kept = 0
	Everything Kept = 100

	// NewestName keeps only the name of the file that was created last. It reliably finds code that
	// expects files to become durable in the order of their creation, which chance seldom does.
	NewestName Kept = -1
)

func (k Kept) String() string {
	if k == NewestName {
		return "the newest unsynced name"
	}
	return fmt.Sprintf("%d%% of the unsynced data", int(k))
}

// AfterLoss returns a copy of the disk as a power loss would leave it now.
func (d *Disk) AfterLoss(kept Kept, random *rand.Rand) *Disk {
	left := d.Copy()
	loss := loss{survives: func() bool { return random.IntN(100) < int(kept) }, done: map[*inode]bool{}}
	if dir := left.find(path.Dir(left.newest)); kept == NewestName && left.newest != "" && left.find(left.newest) != nil {
		dir.syncedNames[path.Base(left.newest)] = left.find(left.newest)
	}
	loss.strike(left.root)
	return left
}

type loss struct {
	survives func() bool
	done     map[*inode]bool // a file may have several names
}

func (l loss) strike(n *inode) {
	if l.done[n] {
		return
	}
	l.done[n] = true
	n.data, n.names = l.tear(n.syncedData(), n.data), n.syncedNames
	for _, change := range n.unsynced {
		if l.survives() {
			n.names.apply(change)
		}
	}
	if !l.survives() {
		n.bolt = n.syncedBolt
	}
	n.sync()
	for _, name := range slices.Sorted(maps.Keys(n.names)) {
		l.strike(n.names[name])
	}
}

// tear puts some of the sectors of the latest data into the synced data. A sector that is lost
// between two that survive reads as zeros, if the file had not reached it before.
func (l loss) tear(synced, latest []byte) []byte {
	for start := 0; start < len(latest); start += sector {
		end := min(start+sector, len(latest))
		if l.survives() {
			synced = append(synced, make([]byte, max(0, end-len(synced)))...)
			copy(synced[start:], latest[start:end])
		}
	}
	return synced
}

// Copy returns a copy of the disk, in which the same changes are still to be synced.
func (d *Disk) Copy() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	return &Disk{root: copies{}.of(d.root), free: d.free, newest: d.newest, locked: map[string]bool{}}
}

// copies maps inodes to their copies, so that hard links stay links.
type copies map[*inode]*inode

func (c copies) of(n *inode) *inode {
	if n == nil || c[n] != nil {
		return c[n]
	}
	copied := &inode{
		data: slices.Clone(n.data), syncedSize: n.syncedSize, overwritten: slices.Clone(n.overwritten),
		names: c.ofNames(n.names), syncedNames: c.ofNames(n.syncedNames), bolt: n.bolt.clip(), syncedBolt: n.syncedBolt.clip(),
	}
	for _, change := range n.unsynced {
		copied.unsynced = append(copied.unsynced, c.ofNames(change))
	}
	c[n] = copied
	return copied
}

func (c copies) ofNames(ns names) names {
	ns = maps.Clone(ns)
	for name, n := range ns {
		ns[name] = c.of(n)
	}
	return ns
}
