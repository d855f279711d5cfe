package state

import (
	"context"
	"errors"
	"hash/maphash"
	"math/bits"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// With these values, a full filter has about 1% of false positives.
	namesPerWord = 5
	bitsPerName  = 5

	minFilterNames = 1 << 18
	maxFilterWords = 8 << 20 // 64 MiB. Past 40 million names, false positives rise.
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

// newFilter returns a filter with room for twice this many names.
func newFilter(names int) *filter {
	room := max(2*names, minFilterNames)
	f := &filter{seed: maphash.MakeSeed(), words: make([]atomic.Uint64, min(room/namesPerWord, maxFilterWords))}
	f.room.Store(int64(room))
	return f
}

func (f *filter) place(key []byte) (word *atomic.Uint64, mask uint64) {
	hash := maphash.Bytes(f.seed, key)
	i, _ := bits.Mul64(hash, uint64(len(f.words))) // The high bits choose the word, and the low bits the mask.
	for range bitsPerName {
		mask, hash = mask|1<<(hash%64), hash/64
	}
	return &f.words[i], mask
}

func (f *filter) add(key []byte) {
	if f != nil {
		word, mask := f.place(key)
		word.Or(mask)
		f.room.Add(-1)
	}
}

func (f *filter) excludes(key []byte) bool {
	if f == nil {
		return false
	}
	word, mask := f.place(key)
	return word.Load()&mask != mask
}

func (f *filter) full() bool { return f != nil && f.room.Load() < 0 }

// maintainFilter builds the first filter, and a new one whenever the last is full.
func (m *Machine) maintainFilter(ctx context.Context) {
	for m.buildFilter(ctx) == nil {
		select {
		case <-m.filterFull:
		case <-ctx.Done():
			return
		}
	}
}

// buildFilter counts the names in Pebble, and then adds them to a filter of that size, while Apply
// goes on. No name is missed: Apply adds to nextFilter from before the second scan starts, and
// every earlier name has been flushed to where the scan finds it.
func (m *Machine) buildFilter(ctx context.Context) error {
	names := 0
	if err := m.eachName(ctx, func([]byte) { names++ }); err != nil {
		return err
	}
	next := newFilter(names)
	err := m.change(func() error {
		m.buffer.nextFilter = next
		return m.write()
	})
	if err != nil {
		return err
	}
	if err := m.eachName(ctx, next.add); err != nil {
		return err
	}
	return m.change(func() error {
		m.buffer.filter, m.buffer.nextFilter = next, nil
		select {
		case <-m.filterFull: // Drop a signal that was about the filter just replaced.
		default:
		}
		m.publish()
		return nil
	})
}

// eachName yields the key of every record and step in the database.
func (m *Machine) eachName(ctx context.Context, yield func(key []byte)) error {
	err := m.use(func() error {
		iter, err := m.db.NewIter(&pebble.IterOptions{LowerBound: recordSpace.start(), UpperBound: stepSpace.end()})
		if err != nil {
			return err
		}
		for iter.First(); iter.Valid() && ctx.Err() == nil; iter.Next() {
			yield(iter.Key())
		}
		return iter.Close()
	})
	return errors.Join(err, ctx.Err())
}
