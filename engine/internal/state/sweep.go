package state

import (
	"cmp"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/proto/clock"
)

// maxSweepBytes ends a step of the sweep early when records are large.
const maxSweepBytes = 8 << 20

// sweep deletes at most limit expired records, oldest first. No answer depends on it, because a
// record counts as absent from its expiry on. It reads the expiry index in Pebble, so the buffer
// must have been flushed.
//
// The sweep starts at sweptTo, which skips the tombstones of earlier sweeps. No record can appear
// before that point, because a new expiry is always in the future.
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

func (b *buffer) remove(expired []rules.Record) error {
	if err := b.checkNames(expired); err != nil {
		return err
	}
	for i := range expired {
		if err := b.replace(&expired[i], new(rules.Absent(expired[i].Name))); err != nil {
			return err
		}
	}
	return nil
}

// checkNames verifies that the stub under each expired record's name still points at that record.
// If the index were wrong, the sweep would delete a live record, and its side effect could run
// again.
func (b *buffer) checkNames(expired []rules.Record) error {
	check := func(old, named *rules.Record) error {
		if !named.Settled() || named.Deadline != old.Deadline {
			return errCorruptIndex
		}
		return nil
	}
	var stored []*rules.Record
	for i := range expired {
		named := b.recent(expired[i].Name)
		if named == nil {
			stored = append(stored, &expired[i])
		} else if err := check(&expired[i], named); err != nil {
			return err
		}
	}
	// In order of name, neighbouring reads share disk blocks.
	slices.SortFunc(stored, func(a, b *rules.Record) int { return compareNames(a.Name, b.Name) })
	return b.stored.inParallel(len(stored), func(r *reader, i int) error {
		stub, err := r.stub(stored[i].Name)
		return cmp.Or(err, check(stored[i], &stub))
	})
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
