package storage

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
)

// write puts the buffer in the database, atomically, and shows it to readers.
// Call it between entries.
func (m *Machine) write() error {
	if m.buffer.Index == m.viewMeta.Index {
		return nil
	}
	w := writer{batch: m.db.NewBatch()}
	w.add(m.buffer)
	if w.err == nil {
		w.check(w.batch.Commit(&pebble.WriteOptions{Sync: m.cfg.Sync}))
	}
	if w.check(w.batch.Close()); w.err != nil {
		return w.err
	}
	m.buffer.written()
	return m.publish()
}

// writer turns changes into a Pebble batch. It keeps the indexes exact: a
// record has the entries that its state calls for, and none outlives it.
type writer struct {
	batch *pebble.Batch
	key   []byte
	err   error // the first
}

// add writes keys in order where it can, which spares the memtable most of
// its search for each.
func (w *writer) add(b *buffer) {
	value, err := b.encode()
	w.check(err)
	w.check(w.batch.Set(metaSpace.start(), value, nil))

	byName := make([]*change, len(b.changes))
	for i := range b.changes {
		byName[i] = &b.changes[i]
		w.expiry(byName[i])
	}
	slices.SortFunc(byName, func(a, b *change) int { return compareNames(a.Name, b.Name) })
	for _, c := range byName {
		w.open(c)
	}
	for _, c := range byName {
		w.record(c)
	}
	for _, step := range slices.SortedFunc(maps.Keys(b.steps), compareNames) {
		w.step(step, b.steps[step])
	}
}

func compareNames(a, b rules.Name) int {
	return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Key, b.Key))
}

func (w *writer) expiry(c *change) {
	if c.wasExpiry != 0 {
		w.key = appendExpiryKey(w.key[:0], c.wasExpiry, c.Name)
		w.check(w.batch.Delete(w.key, nil))
	}
	if c.Settled() {
		w.key = appendExpiryKey(w.key[:0], c.Deadline, c.Name)
		w.check(w.batch.Set(w.key, nil, nil))
	}
}

func (w *writer) open(c *change) {
	switch {
	case c.Open() && !c.wasOpen:
		w.check(w.batch.Set(w.keyOf(openSpace, c.Name), nil, nil))
	case c.wasOpen && !c.Open():
		// A single delete vanishes with the set that it meets, so listing open
		// records wades through no tombstones. It is correct only because the
		// two cases here make sets and deletes of a key alternate.
		w.check(w.batch.SingleDelete(w.keyOf(openSpace, c.Name), nil))
	}
}

func (w *writer) record(c *change) {
	key := w.keyOf(recordSpace, c.Name)
	if c.State == api.StateAbsent {
		// The size tells Pebble about how much a compaction here would free.
		w.check(w.batch.DeleteSized(key, uint32(c.wasStoring), nil))
		return
	}
	var value StoredRecord
	value.set(&c.Record)
	set := w.batch.SetDeferred(len(key), value.SizeVT())
	copy(set.Key, key)
	_, err := value.MarshalToSizedBufferVT(set.Value)
	w.check(err)
	w.check(set.Finish())
}

func (w *writer) step(step rules.Name, key string) {
	if key == "" {
		w.check(w.batch.Delete(w.keyOf(stepSpace, step), nil))
	} else {
		w.check(w.batch.Set(w.keyOf(stepSpace, step), []byte(key), nil))
	}
}

// keyOf returns a key that is valid until the next call.
func (w *writer) keyOf(in space, name rules.Name) []byte {
	w.key = in.appendKey(w.key[:0], name)
	return w.key
}

func (w *writer) check(err error) {
	if w.err == nil {
		w.err = err
	}
}
