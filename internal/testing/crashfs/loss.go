package crashfs

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/internal/disk"
)

// Kept is what a loss of power leaves of the blocks and names that were not
// synced: a percentage of them, chosen at random, or one of the constants.
type Kept int

const (
	// Nothing leaves only what was synced.
	Nothing Kept = 0

	// Everything is the only one under which an unsynced removal takes effect.
	Everything Kept = 100

	// NewestName leaves only the name of the file that was created last. That
	// finds for certain what chance finds seldom: a name that overtakes another.
	NewestName Kept = -1
)

func (k Kept) String() string {
	if k == NewestName {
		return "the newest unsynced name"
	}
	return fmt.Sprintf("%d%% of the unsynced data", int(k))
}

// AfterLoss returns what a loss of power would leave now. Call it from the
// function given to [Disk.Before] or [Disk.Between].
func (d *Disk) AfterLoss(kept Kept, rng *rand.Rand) (left *vfs.MemFS) {
	var err error
	switch kept {
	case Everything:
		left = vfs.NewCrashableMem()
		_, err = vfs.Clone(d.mem, left, "/", "/", vfs.CloneSync)
	case NewestName:
		left = d.mem.CrashClone(vfs.CrashCloneCfg{})
		if exists(d.mem, d.newest) && exists(left, left.PathDir(d.newest)) && !exists(left, d.newest) {
			if err = disk.Create(left, d.newest, strings.NewReader("")); err == nil {
				err = disk.SyncDir(left, left.PathDir(d.newest))
			}
		}
	default:
		left = d.mem.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: int(kept), RNG: rng})
	}
	if err != nil {
		panic(err) // all is in memory, and nothing else is changing it
	}
	return left
}

func exists(fs vfs.FS, path string) bool {
	_, err := fs.Stat(path)
	return err == nil
}
