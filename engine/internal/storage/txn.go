package storage

import (
	"bytes"

	"github.com/cockroachdb/pebble/v2"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
)

// maxOpenCacheBytes bounds the cache of open records.
const maxOpenCacheBytes = 16 << 20

// txn collects the writes of one entry in a Pebble batch, and shows them to
// the entry's later operations. One txn serves all entries in turn.
//
// Its methods keep the indexes exact: a record has the index entries that its
// stored state calls for, and no entry outlives its record.
type txn struct {
	meta
	stored *reader
	batch  *pebble.Batch
	key    []byte
	value  StoredRecord
	err    error // the batch's first

	// open has records that were last written open, by this entry or a recent
	// one, so that a commit seldom reads the database. closed has those that
	// this entry settled or deleted, and steps its changes to the step index.
	open      map[rules.Name]rules.Record
	openBytes int
	closed    map[rules.Name]rules.Record
	steps     map[rules.Name]string
}

func newTxn() *txn {
	return &txn{
		open:   map[rules.Name]rules.Record{},
		closed: map[rules.Name]rules.Record{},
		steps:  map[rules.Name]string{},
	}
}

func (t *txn) begin(stored *reader, batch *pebble.Batch, at meta) *txn {
	t.stored, t.batch, t.meta = stored, batch, at
	if t.openBytes > maxOpenCacheBytes {
		clear(t.open)
		t.openBytes = 0
	}
	return t
}

func (t *txn) commit(opts *pebble.WriteOptions) error {
	value, err := t.encode()
	t.check(err)
	t.check(t.batch.Set(metaSpace.start(), value, nil))
	if t.err == nil {
		t.check(t.batch.Commit(opts))
	}
	t.check(t.batch.Close())
	clear(t.closed)
	clear(t.steps)
	return t.err
}

func (t *txn) check(err error) {
	if t.err == nil {
		t.err = err
	}
}

func (t *txn) record(name rules.Name) (rules.Record, error) {
	if r, ok := t.open[name]; ok {
		return r, nil
	}
	if r, ok := t.closed[name]; ok {
		r.Result = bytes.Clone(r.Result) // each caller owns its answer
		return r, nil
	}
	return t.stored.record(name)
}

func (t *txn) stepKey(step rules.Name) (string, error) {
	if key, ok := t.steps[step]; ok {
		return key, nil
	}
	return t.stored.stepKey(step)
}

// replace stores next, which may be absent, in place of the stored record old.
func (t *txn) replace(old, next *rules.Record) error {
	t.writeRecord(old, next)
	t.remember(old, next)

	switch {
	case next.Open() && !old.Open():
		t.check(t.batch.Set(t.keyOf(openSpace, next.Name), nil, nil))
	case old.Open() && !next.Open():
		// A single delete vanishes with the set that it meets, so listing open
		// records wades through no tombstones. It is correct only because the
		// two cases here make sets and deletes of a key alternate.
		t.check(t.batch.SingleDelete(t.keyOf(openSpace, old.Name), nil))
	}

	if old.Settled() {
		t.key = appendExpiryKey(t.key[:0], old)
		t.check(t.batch.Delete(t.key, nil))
	}
	if next.Settled() {
		t.key = appendExpiryKey(t.key[:0], next)
		t.check(t.batch.Set(t.key, nil, nil))
		t.NextExpiry = min(t.NextExpiry, next.Deadline)
	}

	if old.Step != "" && old.Step != next.Step {
		return t.leaveStep(old)
	}
	return nil
}

func (t *txn) writeRecord(old, next *rules.Record) {
	key := t.keyOf(recordSpace, next.Name)
	if next.State == api.StateAbsent {
		// The size tells Pebble how much a compaction here would free.
		t.check(t.batch.DeleteSized(key, uint32(t.encoded(old).SizeVT()), nil))
		return
	}
	value := t.encoded(next)
	set := t.batch.SetDeferred(len(key), value.SizeVT())
	copy(set.Key, key)
	_, err := value.MarshalToSizedBufferVT(set.Value)
	t.check(err)
	t.check(set.Finish())
}

func (t *txn) remember(old, next *rules.Record) {
	if _, ok := t.open[old.Name]; ok {
		delete(t.open, old.Name)
		t.openBytes -= footprint(old)
	}
	if next.Open() {
		t.open[next.Name] = *next
		t.openBytes += footprint(next)
	} else {
		t.closed[next.Name] = *next
	}
}

// granted notes the token and the step of a new grant.
func (t *txn) granted(r *rules.Record) {
	t.lastToken = r.Token
	if r.Step != "" {
		t.steps[stepOf(r)] = r.Key
		t.check(t.batch.Set(t.keyOf(stepSpace, stepOf(r)), []byte(r.Key), nil))
	}
}

// leaveStep removes r from the step index, unless a later key has its place.
func (t *txn) leaveStep(r *rules.Record) error {
	key, err := t.stepKey(stepOf(r))
	if err == nil && key == r.Key {
		t.steps[stepOf(r)] = ""
		t.check(t.batch.Delete(t.keyOf(stepSpace, stepOf(r)), nil))
	}
	return err
}

// keyOf returns a key that is valid until the next call.
func (t *txn) keyOf(in space, name rules.Name) []byte {
	t.key = in.appendKey(t.key[:0], name)
	return t.key
}

// encoded returns a message that is valid until the next call.
func (t *txn) encoded(r *rules.Record) *StoredRecord {
	t.value.set(r)
	return &t.value
}
