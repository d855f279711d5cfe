package crashfs

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/internal/disk"
)

// Kept says how much of the unsynced data and directory entries survives a power loss. It is either
// one of the constants, or a percentage, in which case the survivors are chosen at random.
type Kept int

const (
	// Nothing leaves only what was synced.
	Nothing Kept = 0

	// Everything leaves the disk as it is, as killing the process would. It is the only value under
	// which an unsynced removal takes effect.
	Everything Kept = 100

	// NewestName leaves what was synced, and also the file that was created last, though empty. It
	// reliably finds code that expects files to become durable in the order of their creation,
	// which a random choice seldom does.
	NewestName Kept = -1
)

func (k Kept) String() string {
	if k == NewestName {
		return "the newest unsynced name"
	}
	return fmt.Sprintf("%d%% of the unsynced data", int(k))
}

// AfterLoss returns a copy of the disk as a power loss would leave it now. No step may be running,
// so call it from the function given to [Disk.Before] or [Disk.Between].
func (d *Disk) AfterLoss(kept Kept, rng *rand.Rand) (left *vfs.MemFS) {
	var err error
	switch kept {
	case Everything:
		left = vfs.NewCrashableMem()
		_, err = vfs.Clone(d.mem, left, "/", "/", vfs.CloneSync)
	case NewestName:
		left = d.mem.CrashClone(vfs.CrashCloneCfg{})
		if exists(d.mem, d.newest) && exists(left, left.PathDir(d.newest)) && !exists(left, d.newest) {
			err = errors.Join(disk.Create(left, d.newest, strings.NewReader("")), disk.SyncDir(left, left.PathDir(d.newest)))
		}
	default:
		left = d.mem.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: int(kept), RNG: rng})
	}
	if err != nil {
		panic(err) // cannot happen: the disk is in memory, and nothing else is changing it
	}
	return left
}

func exists(fs vfs.FS, path string) bool {
	_, err := fs.Stat(path)
	return err == nil
}
