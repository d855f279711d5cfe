package state

import (
	"cmp"
	"context"
	"encoding/binary"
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
	}
	return nil
}

func (a *audit) pair(key, value []byte) error {
	const indexSize = 8
	if len(key) == 0 {
		return errors.New("a key is empty")
	}
	in, rest := space(key[0]), key[1:]
	name, named := parseName(rest)
	switch {
	case in == metaSpace && len(rest) == 0, in == linkSpace && len(rest) == indexSize:
		return nil
	case in == journalSpace && len(rest) == indexSize:
		return a.entry(binary.BigEndian.Uint64(rest), value)
	case in == openSpace && named:
		a.open -= maphash.Comparable(a.seed, name)
		return nil
	case in == recordSpace && named:
		return a.byName(name, value)
	case in == stepSpace && named:
		return a.step(name, string(value))
	case in == expirySpace && len(rest) > indexSize:
		return a.byExpiry(key, value)
	}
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
