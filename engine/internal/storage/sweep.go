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
// It must come first in its entry, for it reads the index as stored.
//
// The cursor, sweptTo, lets it start past the tombstones that it has left. No
// record can appear behind the cursor: a new expiry is always in the future.
func (t *txn) sweep(limit int) (swept int, err error) {
	if limit == 0 {
		return 0, nil
	}
	index, err := expiryIndex(t.stored, t.sweptTo)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, index.Close()) }()

	t.NextExpiry = clock.Never
	for index.First(); index.Valid(); index.Next() {
		expiry, name := parseExpiryKey(index.Key())
		if expiry > t.Clock || limit == 0 || swept >= maxSweepBytes {
			t.NextExpiry = expiry
			break
		}
		old, err := t.record(name)
		if err != nil {
			return 0, err
		}
		// The record decides, not the index: deleting a live one would let
		// its side effect run again.
		if !old.Settled() || old.Deadline != expiry {
			return 0, fmt.Errorf("the expiry index is corrupt: it disagrees with a %s record", old.State)
		}
		if err := t.replace(&old, new(rules.Absent(name))); err != nil {
			return 0, err
		}
		limit, swept = limit-1, swept+footprint(&old)
	}
	t.sweptTo = min(t.NextExpiry, t.Clock)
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
