package state

import (
	"context"
	"errors"
	"hash/maphash"
	"math/bits"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// With these values, a full filter has about 1% of false positives.
	namesPerWord = 5
	bitsPerName  = 5

	minFilterNames = 1 << 18
	maxFilterWords = 1 << 27 // 1 GiB. Past 670 million names, false positives rise.
)

// filter is a Bloom filter over the Pebble keys of all records and steps. Nearly every claim is for
// a new key, and the filter spares it a search of each level of Pebble.
//
// It never excludes a name that has a value, because each name is added before it gets one and none
// is ever removed. When the filter is full, a new one is built from the database. A false positive
// only costs a read, so replicas need not have the same filter. A nil filter excludes nothing.
type filter struct {
	seed  maphash.Seed
	words []atomic.Uint64 // a name's bits are all in one word, so a test is one cache miss
	room  atomic.Int64    // how many more names fit
}

// newFilter returns a filter with room for this many names, and half as many again. To build the next
// then takes at most three reads of a name for each that has been added.
func newFilter(names int) (*filter, error) {
	room := max(names+names/2, minFilterNames)
	f := &filter{seed: maphash.MakeSeed()}
	f.room.Store(int64(room))
	return f, f.allocate(min(room/namesPerWord, maxFilterWords))
}

func (f *filter) hash(key []byte) uint64 { return maphash.Bytes(f.seed, key) }

func (f *filter) place(hash uint64) (word *atomic.Uint64, mask uint64) {
	i, _ := bits.Mul64(hash, uint64(len(f.words))) // The high bits choose the word, and the low bits the mask.
	for range bitsPerName {
		mask, hash = mask|1<<(hash%64), hash/64
	}
	return &f.words[i], mask
}

func (f *filter) add(key []byte) {
	if f != nil {
		f.addHashes([]uint64{f.hash(key)})
	}
}

// addHashes reads all the words first, because the processor overlaps the cache misses of reads but not
// those of atomic writes.
func (f *filter) addHashes(hashes []uint64) {
	for _, hash := range hashes {
		word, _ := f.place(hash)
		word.Load()
	}
	for _, hash := range hashes {
		word, mask := f.place(hash)
		word.Or(mask)
	}
	f.room.Add(-int64(len(hashes)))
}

func (f *filter) excludes(key []byte) bool {
	if f == nil {
		return false
	}
	defer runtime.KeepAlive(f) // The words are freed with it.
	word, mask := f.place(f.hash(key))
	return word.Load()&mask != mask
}

func (f *filter) full() bool { return f != nil && f.room.Load() < 0 }

// maintainFilter builds the first filter, and a new one whenever the last is full.
func (m *Machine) maintainFilter(ctx context.Context) {
	for found, err := m.buildFilter(ctx, 0); err == nil; found, err = m.buildFilter(ctx, found) {
		select {
		case <-m.filterFull:
		case <-ctx.Done():
			return
		}
	}
}

// buildFilter adds the names in Pebble to a new filter while Apply goes on, and returns their number.
// No name is missed: Apply adds to nextFilter from before the scan starts, and every earlier name has
// been flushed to where the scan finds it.
//
// The filter is sized by the tables' own counts, which leave out the memtables. So it is made for at
// least as many names as the last scan found, or it might be full again at once.
func (m *Machine) buildFilter(ctx context.Context, lastFound int) (found int, _ error) {
	names, err := m.namesInTables()
	if err != nil {
		return 0, err
	}
	next, err := newFilter(max(names, lastFound))
	if err != nil {
		m.cfg.Logger.Warn("there is no memory for a new filter of keys, so claims will be slower", "error", err)
		return 0, err
	}
	err = m.change(func() error {
		m.buffer.nextFilter = next
		return m.write()
	})
	if err != nil {
		return 0, err
	}
	if found, err = m.addNames(ctx, next); err != nil {
		return 0, err
	}
	return found, m.change(func() error {
		m.buffer.filter, m.buffer.nextFilter = next, nil
		select {
		case <-m.filterFull: // Drop a signal that was about the filter just replaced.
		default:
		}
		m.publish()
		return nil
	})
}

// namesInTables estimates how many records and steps the tables hold.
func (m *Machine) namesInTables() (names int, _ error) {
	err := m.use(func() error {
		levels, err := m.db.SSTables(pebble.WithKeyRangeFilter(recordSpace.start(), stepSpace.end()), pebble.WithProperties())
		for _, table := range slices.Concat(levels...) {
			names += int(table.Properties.NumEntries - table.Properties.NumDeletions)
		}
		return err
	})
	return names, err
}

// addNames adds to f the key of every record and step in the database, and returns their number.
func (m *Machine) addNames(ctx context.Context, f *filter) (count int, _ error) {
	err := m.use(func() error {
		iter, err := m.db.NewIter(&pebble.IterOptions{LowerBound: recordSpace.start(), UpperBound: stepSpace.end()})
		if err != nil {
			return err
		}
		for iter.First(); iter.Valid() && ctx.Err() == nil; {
			hashes := make([]uint64, 0, 256)
			for ; iter.Valid() && len(hashes) < cap(hashes); iter.Next() {
				hashes = append(hashes, f.hash(iter.Key()))
			}
			f.addHashes(hashes)
			count += len(hashes)
		}
		return iter.Close()
	})
	return count, errors.Join(err, ctx.Err())
}
