package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs/atomicfs"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/disk/lsm"
	"github.com/onceward/onceward/internal/proto/clock"
)

// Check reads and verifies all of the state in cfg.Dir, which must not be open, and changes
// nothing. The caller fills in the summary's cluster id.
func Check(ctx context.Context, cfg Config) (api.Summary, error) {
	name, err := atomicfs.ReadMarker(cfg.FS, cfg.Dir, markerName)
	if err != nil || name == "" {
		return api.Summary{}, cmp.Or(err, errNoMarker)
	}
	a := audit{seed: maphash.MakeSeed()}
	err = lsm.Check(ctx, cfg.FS, cfg.FS.PathJoin(cfg.Dir, name), cfg.Sync, func(db *pebble.DB) (err error) {
		if err := checkNoneLost(db, cfg); err != nil {
			return err
		}
		a.state, err = newReader(db)
		if err != nil {
			return err
		}
		return cmp.Or(a.run(ctx), a.state.close())
	})
	if err != nil {
		return api.Summary{}, err
	}
	return a.summary, nil
}

// audit checks that every value can be decoded, and that each index agrees exactly with the
// records.
//
// Looking up each record in its index would read the disk at random. Instead audit makes one pass
// in key order. It adds a hash for each record and subtracts one for each index entry, and the
// totals must come to zero.
type audit struct {
	state   *reader
	at      meta
	summary api.Summary

	seed           maphash.Seed
	open, settled  uint64 // hashes of the records, minus those of the index entries
	unindexedSteps int    // records that hold a step, minus the steps that point at such a record

	leases, copies, events uint64 // likewise
	totals                 uint64 // hashes of each unit that the records and events add to a row, minus the rows'
	totalBytes             int64
}

func (a *audit) run(ctx context.Context) (err error) {
	a.at, err = a.state.meta()
	if err != nil {
		return err
	}
	a.summary.Index, a.summary.Now = a.at.Index, a.at.Clock.UTC()
	iter, err := a.state.scan(nil, nil)
	if err != nil {
		return err
	}
	for iter.First(); iter.Valid() && err == nil; iter.Next() {
		var value []byte
		value, err = iter.ValueAndErr()
		if err == nil {
			err = cmp.Or(ctx.Err(), a.pair(iter.Key(), value))
		}
	}
	err = cmp.Or(err, iter.Close())
	switch {
	case err != nil:
		return err
	case a.open != 0:
		return errors.New("the open records and their index disagree")
	case a.settled != 0:
		return errors.New("the settled records and their names disagree")
	case a.unindexedSteps != 0:
		return errors.New("a record holds a step that does not lead to it")
	case a.leases != 0:
		return errors.New("the open records and their leases disagree")
	case a.copies != 0:
		return errors.New("the copies of results and their index disagree")
	case a.events != 0:
		return errors.New("the events and their indexes disagree")
	case a.totals != 0 || a.totalBytes != a.at.totalBytes:
		return errors.New("the totals of a namespace disagree with what it holds")
	}
	return nil
}

func (a *audit) pair(key, value []byte) error {
	if len(key) == 0 {
		return errors.New("a key is empty")
	}
	in, rest := space(key[0]), key[1:]
	name, named := parseName(rest)
	switch {
	case in == metaSpace && len(rest) == 0, in == linkSpace && len(rest) == idSize:
		return nil
	case in == journalSpace && len(rest) == idSize:
		return a.entry(idOf(rest), value)
	case in == openSpace && named:
		a.open -= maphash.Comparable(a.seed, name)
		return nil
	case in == recordSpace && named:
		return a.byName(name, value)
	case in == stepSpace && named:
		return a.step(name, string(value))
	case in == expirySpace && len(rest) > idSize:
		return a.byExpiry(key, value)
	case a.at.counted:
		return a.laterPair(key, value)
	}
	return errLayout(key)
}

// laterPair checks a key of a space that version 2 has added.
func (a *audit) laterPair(key, value []byte) error {
	switch in := space(key[0]); {
	case in == rowSpace:
		row, err := decodeRow(value)
		if err == nil {
			a.totals -= a.hashRow(string(key[1:]), row)
		}
		return err
	case in == leaseSpace:
		a.leases -= maphash.Bytes(a.seed, key)
	case in == copySpace:
		a.copies -= maphash.Bytes(a.seed, key)
	case in == eventsByKeySpace, in == eventsByNamespaceSpace:
		a.events -= maphash.Bytes(a.seed, key)
	case in == eventSpace && len(key) == 1+idSize:
		return a.event(idOf(key), value)
	default:
		return errLayout(key)
	}
	return nil
}

func (a *audit) event(id uint64, value []byte) error {
	e, err := decodeEvent(value)
	if err != nil {
		return err
	}
	if id > a.at.LastEvent {
		return fmt.Errorf("the event %d is after the last", id)
	}
	a.events += maphash.Bytes(a.seed, appendID(eventsOfKey(nil, e.name()), id))
	a.events += maphash.Bytes(a.seed, appendID(eventsOfNamespace(nil, e.Namespace), id))
	a.totals += a.hashRow(e.Namespace, &StoredNamespace{HistoryBytes: e.footprint()})
	a.totalBytes += e.footprint()
	return nil
}

// hashRow is linear in the row's totals, so the hashes of its parts add up to its own.
func (a *audit) hashRow(namespace string, row *StoredNamespace) (sum uint64) {
	type total struct {
		namespace string
		which     int
	}
	for i, count := range [...]int64{row.Records, row.Open, row.InDoubt, row.Bytes, row.HistoryBytes} {
		sum += uint64(count) * maphash.Comparable(a.seed, total{namespace, i})
	}
	return sum
}

func errLayout(key []byte) error {
	return fmt.Errorf("the key %.100q is not of this layout", key)
}

func (a *audit) entry(index uint64, value []byte) error {
	entry, err := decodeJournaled(index, a.summary.Index, value)
	a.summary.Index, a.summary.Now = index, max(clock.Of(a.summary.Now), entry.Stamp).UTC()
	return err
}

func (a *audit) byName(name rules.Name, value []byte) error {
	a.summary.Records++
	record, err := decodeRecord(name, value)
	if err != nil {
		return err
	}
	if !record.Open() {
		a.settled += a.hashStub(&record)
		return nil
	}
	a.open += maphash.Comparable(a.seed, name)
	return a.checkFull(&record)
}

func (a *audit) byExpiry(key, value []byte) error {
	expiry, name := parseExpiryKey(key)
	record, err := decodeRecord(name, value)
	if err != nil {
		return err
	}
	if record.Deadline != expiry || expiry < a.at.sweptTo {
		return fmt.Errorf("the record of %q is out of place", name.Key)
	}
	a.settled -= a.hashStub(&record)
	return a.checkFull(&record)
}

func (a *audit) hashStub(r *rules.Record) uint64 {
	return maphash.Comparable(a.seed, struct {
		rules.Name
		api.State
		clock.Time
	}{r.Name, r.State, r.Deadline})
}

func (a *audit) checkFull(r *rules.Record) error {
	if r.Token > a.at.lastToken {
		return fmt.Errorf("the record of %q has a token that was never granted", r.Key)
	}
	if a.holdsStep(r) {
		a.unindexedSteps++
	}
	if !a.at.counted {
		return nil
	}
	c, part := changeOf(r.Name, r), new(StoredNamespace)
	a.totalBytes += part.tally(&c, 1)
	a.totals += a.hashRow(r.Namespace, part)
	if c.wasCopy != "" {
		a.copies += maphash.String(a.seed, c.wasCopy)
	}
	if c.wasLease != 0 {
		a.leases += maphash.Bytes(a.seed, appendName(leaseSpace.appendTime(nil, c.wasLease), r.Name))
	}
	return nil
}

func (a *audit) step(step rules.Name, key string) error {
	record, err := a.state.record(rules.Name{Namespace: step.Namespace, Key: key})
	if err == nil && record.Step != step.Key {
		err = fmt.Errorf("the step %q leads to no record of its own", step.Key)
	}
	if a.holdsStep(&record) {
		a.unindexedSteps--
	}
	return err
}

func (a *audit) holdsStep(r *rules.Record) bool { return r.Step != "" && r.At(a.at.Clock).HoldsStep() }
