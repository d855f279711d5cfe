package state

import (
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/disk"
)

var errCorruptIndex = errors.New("the database is corrupt: a record's stub and its place by expiry disagree")

// reader reads single keys from one consistent state of Pebble.
//
// It seeks with iterators instead of calling Get, because Get skips the Bloom filters of the bottom
// level (Pebble v2.1.7, file_cache.go:659). Names and expiries are in different tables, so each has
// an iterator of its own, which keeps its tables open between seeks.
type reader struct {
	byName   *pebble.Iterator
	byExpiry *pebble.Iterator // nil until it is needed
	key      []byte           // a buffer that is reused for each key

	progress *disk.Progress // if set, each key that is read counts towards it

	reads   int                          // how many records were read
	fetched map[rules.Name]*rules.Record // see [readState.fetchAhead]
}

func newReader(db *pebble.DB) (*reader, error) {
	iter, err := db.NewIter(&pebble.IterOptions{UseL6Filters: true})
	return &reader{byName: iter}, err
}

func (r *reader) close() error {
	if r.byExpiry == nil {
		return r.byName.Close()
	}
	return errors.Join(r.byName.Close(), r.byExpiry.Close())
}

// keyOf returns a key that is valid until the next call of any method.
func (r *reader) keyOf(in space, name rules.Name) []byte {
	r.key = in.appendKey(r.key[:0], name)
	return r.key
}

// get returns a value that is valid until the iterator moves.
func (r *reader) get(iter *pebble.Iterator, key []byte) (value []byte, found bool, err error) {
	if r.progress != nil {
		defer r.progress.Note()
	}
	if !iter.SeekPrefixGE(key) { // the prefix is the whole key
		return nil, false, iter.Error()
	}
	value, err = iter.ValueAndErr()
	return value, err == nil, err
}

func (r *reader) record(name rules.Name) (rules.Record, error) {
	if fetched := r.fetched[name]; fetched != nil {
		return *fetched, nil
	}
	r.reads++
	stub, err := r.stub(name)
	if err != nil {
		return stub, err
	}
	return r.fullRecord(stub)
}

// stub returns what is stored under a name. For an open record that is the whole record, and for a
// settled one only its state and expiry.
func (r *reader) stub(name rules.Name) (rules.Record, error) {
	value, found, err := r.get(r.byName, r.keyOf(recordSpace, name))
	if !found {
		return rules.Absent(name), err
	}
	return decodeRecord(name, value)
}

// fullRecord returns the record that a stub stands for.
func (r *reader) fullRecord(stub rules.Record) (_ rules.Record, err error) {
	if stub.State == api.StateAbsent || stub.Open() {
		return stub, nil
	}
	if r.byExpiry == nil {
		r.byExpiry, err = r.byName.Clone(pebble.CloneOptions{})
		if err != nil {
			return stub, err
		}
	}
	r.key = appendExpiryKey(r.key[:0], stub.Deadline, stub.Name)
	value, found, err := r.get(r.byExpiry, r.key)
	switch {
	case err != nil:
		return stub, err
	case !found:
		return stub, errCorruptIndex
	}
	return decodeRecord(stub.Name, value)
}

func (r *reader) stepKey(step rules.Name) (string, error) {
	value, _, err := r.get(r.byName, r.keyOf(stepSpace, step))
	return string(value), err
}

func (r *reader) meta() (meta, error) {
	value, found, err := r.get(r.byName, metaSpace.start())
	if !found {
		return initialMeta, err
	}
	return decodeMeta(value)
}

// scan returns an iterator over [from, to) of the same state.
func (r *reader) scan(from, to []byte) (*pebble.Iterator, error) {
	return r.byName.Clone(pebble.CloneOptions{IterOptions: &pebble.IterOptions{LowerBound: from, UpperBound: to}})
}

// errEnough ends [reader.each] without an error.
var errEnough = errors.New("enough")

// each calls use with the keys in [from, to) and their values, until it returns an error.
func (r *reader) each(from, to []byte, use func(key, value []byte) error) error {
	iter, err := r.scan(from, to)
	if err != nil {
		return err
	}
	for iter.First(); err == nil && iter.Valid(); iter.Next() {
		var value []byte
		if value, err = iter.ValueAndErr(); err == nil {
			err = use(iter.Key(), value)
		}
	}
	if errors.Is(err, errEnough) {
		err = nil
	}
	return errors.Join(err, iter.Close())
}
