package storage

import (
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/clock"
)

// maxSweepBytes ends a step of the sweep early when records are large.
const maxSweepBytes = 8 << 20

// sweep deletes at most limit expired records, oldest first, and returns their
// size. No answer depends on it, since a record is absent from its expiry on.
// It reads the index as stored, so the buffer must be empty.
//
// The cursor, sweptTo, lets it start past the tombstones that it has left. No
// record can appear behind the cursor: a new expiry is always in the future.
func (b *buffer) sweep(limit int) (swept int, err error) {
	if limit == 0 {
		return 0, nil
	}
	index, err := expiryIndex(b.stored, b.sweptTo)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, index.Close()) }()

	b.NextExpiry = clock.Never
	for index.First(); index.Valid(); index.Next() {
		expiry, name := parseExpiryKey(index.Key())
		if expiry > b.Clock || limit == 0 || swept >= maxSweepBytes {
			b.NextExpiry = expiry
			break
		}
		old, err := b.record(name)
		if err != nil {
			return 0, err
		}
		// The record decides, not the index: deleting a live one would let
		// its side effect run again.
		if !old.Settled() || old.Deadline != expiry {
			return 0, fmt.Errorf("the expiry index is corrupt: it disagrees with a %s record", old.State)
		}
		if err := b.replace(&old, new(rules.Absent(name))); err != nil {
			return 0, err
		}
		limit, swept = limit-1, swept+footprint(&old)
	}
	b.sweptTo = min(b.NextExpiry, b.Clock)
	return swept, nil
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
