package state

import (
	"bytes"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"

	"github.com/onceward/onceward/internal/disk/lsm"
	"github.com/onceward/onceward/internal/proto/clock"
)

const (
	cacheBytes    = 256 << 20 // memtables are charged to it too
	memTableBytes = 32 << 20
)

func openPebble(dir string, cfg Config, now func() clock.Time) (*pebble.DB, error) {
	opts := &pebble.Options{
		FS:               cfg.FS,
		ErrorIfNotExists: !cfg.Create,

		// Unless the machine syncs, the log that drives it is the durable record.
		DisableWAL: !cfg.Sync,

		CacheSize:                   cacheBytes,
		MemTableSize:                memTableBytes,
		MemTableStopWritesThreshold: 4,

		// A flush has a few megabytes of names. They gather in level 0, where the
		// filter keeps claims from paying for them, and are merged down in bulk.
		L0CompactionThreshold: 16,
		L0StopWritesThreshold: 64,
		LBaseMaxBytes:         256 << 20,
	}
	// The levels below inherit these. Large tables, each with one index block,
	// leave a point read less to open and to search.
	opts.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	opts.Levels[0].IndexBlockSize = 512 << 10
	opts.TargetFileSizes[0] = 16 << 20
	opts.Experimental.ReadSamplingMultiplier = -1 // it takes point reads by iterator for scans, and compacts for them
	// It would merge each flush of swept names into the whole level below. Only a
	// list passes over their tombstones, and the reclaimer sees to the space.
	opts.Experimental.TombstoneDenseCompactionThreshold = -1
	opts.Experimental.SpanPolicyFunc = func(start []byte) (pebble.SpanPolicy, []byte, error) {
		return pebble.SpanPolicy{}, tableEnd(start, now()), nil
	}
	return lsm.Open(dir, opts, cfg.Fatal, cfg.Logger)
}

// tableEnd returns the key before which a table that has start must end, or nil.
// New records by expiry then have tables of their own, apart from names and from
// the sweep's tombstones. These overlap no older ones, so they need no merging.
func tableEnd(start []byte, now clock.Time) []byte {
	for _, end := range [][]byte{expirySpace.start(), appendExpiryPrefix(nil, now+1)} {
		if bytes.Compare(start, end) < 0 {
			return end
		}
	}
	return nil
}
