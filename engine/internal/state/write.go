package state

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/proto/clock"
)

// write puts the buffer in the database. Call it between entries.
func (m *Machine) write() error {
	err := m.startWrite()
	m.writing.Wait()
	return cmp.Or(err, m.cfg.Fatal.Err())
}

// startWrite is write, but lets the next entries be applied meanwhile.
func (m *Machine) startWrite() error {
	if m.buffer.Index == m.buffer.written {
		return nil
	}
	m.writing.Wait()
	if err := m.cfg.Fatal.Err(); err != nil {
		return err
	}
	changes := m.buffer.take()
	m.publish()
	m.writing.Go(func() { _ = m.guarded(func() error { return m.commit(changes) }) })
	return nil
}

// commit is atomic. It needs no sync: until it is durable, the journal or the log
// that drives the machine has those entries.
func (m *Machine) commit(changes *changeSet) error {
	w := writer{batch: m.db.NewBatch(pebble.WithInitialSizeBytes(changes.bytes), pebble.WithMaxRetainedSizeBytes(2*maxBufferBytes))}
	if m.cfg.Sync {
		w.link(m.link, changes.Index)
		m.link = changes.Index
	}
	w.add(changes)
	if w.err == nil {
		w.check(w.batch.Commit(pebble.NoSync))
	}
	w.check(w.batch.Close())
	m.reclaimer.add(changes.swept, changes.lastToken)
	return w.err
}

// writer turns changes into a Pebble batch. It keeps the indexes exact: a
// record has the keys that its state calls for, and none outlives it.
type writer struct {
	batch *pebble.Batch
	key   []byte
	err   error // the first
}

// update is a change, and the record that it has come to.
type update struct {
	*change
	to *rules.Record
}

// add writes keys in order where it can, which spares the memtable most of
// its search for each.
func (w *writer) add(b *changeSet) {
	for _, index := range b.journaled {
		w.check(w.batch.SingleDelete(journalKey(index), nil)) // each was set once
	}
	value, err := b.encode()
	w.check(err)
	w.check(w.batch.Set(metaSpace.start(), value, nil))

	updates := make([]update, len(b.changes))
	for i := range b.changes {
		updates[i] = update{&b.changes[i], b.layer.records.get(b.changes[i].Name, b.Index)}
	}
	slices.SortFunc(updates, func(a, b update) int { return compareNames(a.Name, b.Name) })
	for _, u := range updates {
		w.open(u)
	}
	for _, u := range updates {
		w.byName(u)
	}
	slices.SortFunc(b.steps, compareNames)
	for _, step := range b.steps {
		w.step(step, *b.layer.steps.get(step, b.Index))
	}
	w.byExpiry(updates)
}

func compareNames(a, b rules.Name) int {
	if a.Namespace != b.Namespace {
		return strings.Compare(a.Namespace, b.Namespace)
	}
	return strings.Compare(a.Key, b.Key)
}

func (w *writer) open(u update) {
	switch {
	case u.to.Open() && !u.wasOpen:
		w.check(w.batch.Set(w.keyOf(openSpace, u.Name), nil, nil))
	case u.wasOpen && !u.to.Open():
		// A single delete vanishes with the set that it meets, so listing open
		// records wades through no tombstones. It is correct only because the
		// two cases here make sets and deletes of a key alternate.
		w.check(w.batch.SingleDelete(w.keyOf(openSpace, u.Name), nil))
	}
}

func (w *writer) byName(u update) {
	key := w.keyOf(recordSpace, u.Name)
	switch {
	case u.to.State == api.StateAbsent:
		w.check(w.batch.Delete(key, nil))
	case u.to.Open():
		w.set(key, u.to)
	default:
		w.set(key, &rules.Record{State: u.to.State, Deadline: u.to.Deadline})
	}
}

// byExpiry takes updates in order of name.
func (w *writer) byExpiry(updates []update) {
	for u := range inOrderOf(updates, func(u update) clock.Time { return u.wasExpiry }) {
		// The size tells Pebble about how much a compaction here would free.
		w.key = appendExpiryKey(w.key[:0], u.wasExpiry, u.Name)
		w.check(w.batch.DeleteSized(w.key, uint32(u.wasStoring), nil))
	}
	for u := range inOrderOf(updates, update.expiry) {
		w.key = appendExpiryKey(w.key[:0], u.to.Deadline, u.Name)
		w.set(w.key, u.to)
	}
}

func (u update) expiry() clock.Time {
	if !u.to.Settled() {
		return 0
	}
	return u.to.Deadline
}

// inOrderOf yields the updates that have an expiry, in its order and then in theirs.
func inOrderOf(updates []update, expiry func(update) clock.Time) iter.Seq[update] {
	type place struct {
		at clock.Time
		i  int
	}
	var places []place
	for i, u := range updates {
		if at := expiry(u); at != 0 {
			places = append(places, place{at, i})
		}
	}
	slices.SortFunc(places, func(a, b place) int { return cmp.Or(cmp.Compare(a.at, b.at), a.i-b.i) })
	return func(yield func(update) bool) {
		for _, p := range places {
			if !yield(updates[p.i]) {
				return
			}
		}
	}
}

func (w *writer) set(key []byte, r *rules.Record) {
	var value StoredRecord
	value.set(r)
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
