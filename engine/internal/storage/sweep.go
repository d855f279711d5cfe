package storage

import (
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/clock"
)

// maxSweepBytes ends a step of the sweep early when records are large.
const maxSweepBytes = 8 << 20

// sweep deletes at most limit expired records, oldest first. No answer depends
// on it, since a record is absent from its expiry on. It reads the records as
// stored, so the buffer must be empty.
//
// The cursor, sweptTo, lets it start past the tombstones that it has left. No
// record can appear behind the cursor: a new expiry is always in the future.
func (b *buffer) sweep(limit int) (err error) {
	if limit == 0 {
		return nil
	}
	index, err := expiryIndex(b.stored, b.sweptTo)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, index.Close()) }()

	var expired []rules.Record
	b.NextExpiry = clock.Never
	for index.First(); index.Valid(); index.Next() {
		expiry, name := parseExpiryKey(index.Key())
		if expiry > b.Clock || len(expired) == limit || b.swept >= maxSweepBytes {
			b.NextExpiry = expiry
			break
		}
		record, err := decodeRecord(name, index.Value())
		if err != nil {
			return err
		}
		b.swept += footprint(&record)
		expired = append(expired, record)
	}
	b.sweptTo = min(b.NextExpiry, b.Clock)
	return b.remove(expired)
}

// remove deletes records, if their names still lead to them: deleting a live one
// would let its side effect run again. In order of name, the reads share blocks.
func (b *buffer) remove(expired []rules.Record) error {
	slices.SortFunc(expired, func(a, b rules.Record) int { return compareNames(a.Name, b.Name) })
	for i := range expired {
		old := &expired[i]
		stub, err := b.stored.stub(old.Name)
		if err != nil {
			return err
		}
		if !stub.Settled() || stub.Deadline != old.Deadline {
			return errCorruptIndex
		}
		if err := b.replace(old, new(rules.Absent(old.Name))); err != nil {
			return err
		}
	}
	return nil
}

// expiryIndex returns an iterator over the expiries at or after from.
func expiryIndex(r *reader, from clock.Time) (*pebble.Iterator, error) {
	return r.scan(appendExpiryPrefix(nil, from), expirySpace.end())
}

// nextExpiry returns the earliest expiry at or after from.
func nextExpiry(r *reader, from clock.Time) (clock.Time, error) {
	index, err := expiryIndex(r, from)
	if err != nil {
		return 0, err
	}
	expiry := clock.Never
	if index.First() {
		expiry, _ = parseExpiryKey(index.Key())
	}
	return expiry, index.Close()
}
