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

// openPebble opens Pebble with options tuned for random keys that are read once or twice
// and then expire. now returns the store's clock.
func openPebble(dir string, cfg Config, now func() clock.Time) (*lsm.DB, error) {
	opts := &pebble.Options{
		FS:               cfg.FS,
		ErrorIfNotExists: !cfg.Create,

		// In a cluster the Raft log provides durability, so Pebble needs no log of its own.
		DisableWAL: !cfg.Sync,

		CacheSize:                   cacheBytes,
		MemTableSize:                memTableBytes,
		MemTableStopWritesThreshold: 4,

		// Each flush adds only a few megabytes of names. Let many gather in level 0 and merge them
		// down in bulk: our Bloom filter keeps new claims from searching those tables.
		L0CompactionThreshold: 16,
		L0StopWritesThreshold: 64,
		LBaseMaxBytes:         256 << 20,
	}
	// The lower levels inherit these settings. Large tables, each with one index block, leave a
	// point read less to open and to search.
	opts.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	opts.Levels[0].IndexBlockSize = 512 << 10
	opts.TargetFileSizes[0] = 16 << 20
	// A read needs the filter and the index of one table in each level, so those must stay in the cache.
	// For the sake of large stores, the bottom level's filters are half the size. Tables stop growing
	// from level to level, so that a filter which has dropped out is quick to read again.
	opts.Levels[len(opts.Levels)-1].FilterPolicy = bloom.FilterPolicy(5)
	for level := 1; level < len(opts.TargetFileSizes); level++ {
		opts.TargetFileSizes[level] = 32 << 20
	}
	// Pebble v2.1.7 samples reads through iterators, and compacts the ranges that they touch
	// (iterator.go:801). Ours are point reads, which gain nothing from that.
	opts.Experimental.ReadSamplingMultiplier = -1
	// Pebble would also merge each flush of swept names into the whole level below, to drop their
	// tombstones (compaction_picker.go:1725). Only List has to skip those tombstones, and the
	// reclaimer frees their space.
	opts.Experimental.TombstoneDenseCompactionThreshold = -1
	opts.Experimental.SpanPolicyFunc = func(start []byte) (pebble.SpanPolicy, []byte, error) {
		return pebble.SpanPolicy{}, tableEnd(start, now()), nil
	}
	return lsm.Open(dir, opts, cfg.Fatal, cfg.Logger)
}

// tableEnd tells Pebble where to end a table that begins at start, or returns nil for no limit. It
// cuts tables at the start of the expiry space and at the present time. Newly settled records then
// get tables of their own, apart from the names and from the sweep's tombstones. Those tables
// overlap no older ones, so they need no merging. Events get tables of their own for the same reason.
func tableEnd(start []byte, now clock.Time) []byte {
	for _, end := range [][]byte{eventSpace.start(), eventSpace.end(), expirySpace.start(), appendExpiryPrefix(nil, now+1)} {
		if bytes.Compare(start, end) < 0 {
			return end
		}
	}
	return nil
}
