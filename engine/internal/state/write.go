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

// write hands the buffer to Pebble, and waits until it is committed. Call it only between entries,
// with applyMu held.
func (m *Machine) write() error {
	err := m.startWrite()
	m.committing.Wait()
	m.buffer.takenExpiry = clock.Never
	return cmp.Or(err, m.cfg.Fatal.Err())
}

// startWrite is like write, but commits in the background, so that the next entries can be applied
// meanwhile. Only one commit runs at a time.
func (m *Machine) startWrite() error {
	if m.buffer.Index == m.buffer.written {
		return nil
	}
	m.committing.Wait()
	if err := m.cfg.Fatal.Err(); err != nil {
		return err
	}
	changes := m.buffer.take()
	m.publish()
	m.committing.Go(func() { _ = m.failStop(func() error { return m.commit(changes) }) })
	return nil
}

// commit writes a change set as one atomic Pebble batch. It needs no sync, because the journal or
// the Raft log keeps those entries until the batch is durable.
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
	m.reclaimer.add(changes)
	return w.err
}

// writer turns changes into a Pebble batch. It keeps the indexes exact: each record has just the
// index entries that its state calls for, and none outlives it.
type writer struct {
	batch  *pebble.Batch
	key    []byte
	record StoredRecord // reused for each
	err    error        // the first error
}

// update is a change, together with the new value of its record.
type update struct {
	*change
	to *rules.Record
}

// add puts a change set in the batch. It adds keys in order where it can, which spares the memtable
// most of its search for each.
func (w *writer) add(b *changeSet) {
	for _, index := range b.journaled {
		w.check(w.batch.SingleDelete(journalKey(index), nil)) // This is safe, as each was set once.
	}
	value, err := b.encode()
	w.check(err)
	w.check(w.batch.Set(metaSpace.start(), value, nil))
	w.rows(b.rows)

	updates := make([]update, len(b.changes))
	for i := range b.changes {
		updates[i] = update{&b.changes[i], b.layer.records.get(b.changes[i].Name, b.Index)}
	}
	slices.SortFunc(updates, func(a, b update) int { return compareNames(a.Name, b.Name) })
	for _, u := range updates {
		w.open(u)
	}
	for i := 0; b.counted && i < len(updates); i++ {
		w.lease(updates[i])
		w.copy(updates[i])
	}
	for _, u := range updates {
		w.byName(u)
	}
	slices.SortFunc(b.steps, compareNames)
	for _, step := range b.steps {
		w.step(step, *b.layer.steps.get(step, b.Index))
	}
	w.events(b.events)
	w.byExpiry(updates)
}

func compareNames(a, b rules.Name) int {
	if a.Namespace != b.Namespace {
		return strings.Compare(a.Namespace, b.Namespace)
	}
	return strings.Compare(a.Key, b.Key)
}

// open updates the index of open records.
func (w *writer) open(u update) {
	switch {
	case u.to.Open() && !u.wasOpen:
		w.check(w.batch.Set(w.keyOf(openSpace, u.Name), nil, nil))
	case u.wasOpen && !u.to.Open():
		// A SingleDelete vanishes together with the Set that it meets, so a listing of open records
		// has no tombstones to skip. It would resurrect a key that was set twice, but the two cases
		// here make sets and deletes of a key alternate.
		w.check(w.batch.SingleDelete(w.keyOf(openSpace, u.Name), nil))
	}
}

// lease updates the index of leases. Its sets and deletes of a key alternate too.
func (w *writer) lease(u update) {
	lease := leaseOf(u.to)
	if u.wasLease != 0 && u.wasLease != lease {
		w.check(w.batch.SingleDelete(w.leaseKey(u.wasLease, u.Name), nil))
	}
	if lease != 0 && lease != u.wasLease {
		w.check(w.batch.Set(w.leaseKey(lease, u.Name), nil, nil))
	}
}

func (w *writer) leaseKey(at clock.Time, name rules.Name) []byte {
	w.key = appendName(leaseSpace.appendTime(w.key[:0], at), name)
	return w.key
}

// byName stores an open record, or the stub of a settled one, under its name.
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

// byExpiry deletes and stores settled records under their expiries. updates must be sorted by name.
func (w *writer) byExpiry(updates []update) {
	for u := range inOrderOf(updates, func(u update) clock.Time { return u.wasExpiry }) {
		// The size tells Pebble about how much a compaction here would free.
		w.key = appendExpiryKey(w.key[:0], u.wasExpiry, u.Name)
		w.check(w.batch.DeleteSized(w.key, uint32(u.wasBytes), nil))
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

// inOrderOf yields the updates whose expiry is not zero, sorted by it. Ties keep their order.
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
	w.record.set(r)
	w.setMessage(key, &w.record)
}

type message interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
}

func (w *writer) setMessage(key []byte, value message) {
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
