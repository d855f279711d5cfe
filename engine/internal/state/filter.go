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
	// A full filter lets about one absent name in a hundred through.
	namesPerWord = 5
	bitsPerName  = 5

	minFilterNames = 1 << 18
	maxFilterWords = 8 << 20 // 64 MiB. Past 40 million names, more get through.
)

// filter is a Bloom filter of the keys of all records and steps. Nearly every
// claim is of a new name, and this spares it a search of each level of Pebble.
//
// It never excludes a name that has a value: each is added before it gets one,
// and none is removed. Instead a full filter is replaced by one built from the
// database, as the first is after opening. No answer depends on which names get
// through, so replicas need not agree on that. A nil filter excludes nothing.
type filter struct {
	seed  maphash.Seed
	words []atomic.Uint64 // all of a name's bits are in one, which is one cache miss
	room  atomic.Int64    // names, until it is full
}

// newFilter returns a filter for so many names, and as many more.
func newFilter(names int) *filter {
	room := max(2*names, minFilterNames)
	f := &filter{seed: maphash.MakeSeed(), words: make([]atomic.Uint64, min(room/namesPerWord, maxFilterWords))}
	f.room.Store(int64(room))
	return f
}

func (f *filter) place(key []byte) (word *atomic.Uint64, mask uint64) {
	hash := maphash.Bytes(f.seed, key)
	i, _ := bits.Mul64(hash, uint64(len(f.words))) // by the high bits; the mask takes the low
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

// keepFilter builds the first filter, and the next whenever one is full.
func (m *Machine) keepFilter(ctx context.Context) {
	for m.buildFilter(ctx) == nil {
		select {
		case <-m.filterFull:
		case <-ctx.Done():
			return
		}
	}
}

// buildFilter counts the names, and then adds them to a filter of that size,
// while Apply goes on. A name is either in the database as it is scanned, or comes
// later, when Apply adds it.
func (m *Machine) buildFilter(ctx context.Context) error {
	names := 0
	if err := m.eachName(ctx, func([]byte) { names++ }); err != nil {
		return err
	}
	next := newFilter(names)
	if err := m.change(func() error { m.buffer.filling = next; return m.write() }); err != nil {
		return err
	}
	if err := m.eachName(ctx, next.add); err != nil {
		return err
	}
	return m.change(func() error {
		m.buffer.filter, m.buffer.filling = next, nil
		select {
		case <-m.filterFull: // that was said of the last one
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
