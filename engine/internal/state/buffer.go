package state

import (
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/proto/clock"
)

const (
	maxBufferBytes = 1 << 20
	minDeletions   = 32 // Fewer are not worth a Pebble batch of their own.
)

// buffer is the state as Apply sees it, together with the changes that Pebble does not have yet.
//
// Changes gather over many entries, which saves Pebble work: a claim and its commit usually arrive
// as one settled record that never enters the index of open records, and keys arrive in order.
type buffer struct {
	readState // its reader is open only while an entry is being applied
	dirty
	written      uint64  // the last entry whose changes were handed to Pebble
	nextFilter   *filter // nil unless one is being built
	cloneStrings bool    // set if operations come straight from callers, and not from a decoded entry

	namespace, actor string // of the last record stored, which the next is likely to share

	takenRows    map[string]*StoredNamespace // those that were taken last
	newlyRefused map[string]bool             // These are the namespaces to watch once this entry has ended.

	// The earliest expiry among the changes in dirty, and among those that were taken last, which
	// Pebble may still be committing.
	dirtyExpiry, takenExpiry clock.Time

	sweepFrom place     // The next sweep starts here, and so passes over no tombstone of an earlier one.
	surveys   []*survey // These are what the scout reads from there on, in order.
}

// dirty lists what has changed since the buffer was last handed to Pebble.
type dirty struct {
	changes   []change // in order of first change
	steps     []rules.Name
	rows      map[string]*StoredNamespace
	events    []eventChange
	copies    []string // the new keys of the index of copies
	copyBytes int      // the cost of those that redactions have visited
	journaled []uint64 // the indexes of the entries in the journal
	bytes     int      // an estimate of the Pebble batch's size
	swept     int      // bytes of expired records deleted
	deletions int      // how many records those were
	purged    span     // of the expiries of the records that were deleted before their time
}

// changeSet is the content of one Pebble batch: the names that have changed, the meta after the
// last entry, and the layer that holds the new values.
type changeSet struct {
	dirty
	meta
	layer *layer
}

// change names a record to write, and describes the version that Pebble has now, whose index
// entries must be deleted.
type change struct {
	rules.Name
	wasOpen   bool
	wasExpiry clock.Time // zero unless it was settled
	wasLease  clock.Time // zero unless it was in the index of leases
	wasBytes  int        // zero if it was absent
	wasCopy   string     // its key in the index of copies, if it had one
}

func newBuffer(at meta, cloneStrings bool) *buffer {
	return &buffer{
		readState: readState{view: view{meta: at, active: newLayer(new(layer)), previous: new(layer)}},
		dirty:     dirty{rows: map[string]*StoredNamespace{}},
		written:   at.Index, cloneStrings: cloneStrings, newlyRefused: map[string]bool{},
		dirtyExpiry: clock.Never, takenExpiry: clock.Never, sweepFrom: place{expiry: at.sweptTo},
	}
}

// unwrittenExpiry returns a time before which no record expires that Pebble may lack.
func (b *buffer) unwrittenExpiry() clock.Time { return min(b.dirtyExpiry, b.takenExpiry) }

// worthWriting reports whether to hand the buffer to Pebble.
func (b *buffer) worthWriting() bool {
	switch {
	case max(b.bytes, b.swept) >= maxBufferBytes:
		return true
	case b.swept > 0 && b.NextExpiry > b.Clock:
		// The sweep has ended. It frees no space until it is written, and no further entry may come.
		return true
	default:
		// A buffer that is mostly deletions has little to gain from waiting, and would fill many times
		// as often as the calls alone fill it. The next entry of the journal waits for each batch.
		return b.deletions >= minDeletions && 3*b.deletions > 2*len(b.changes)
	}
}

// replace stores next, which may be absent, in place of old, which must be what [readState.record]
// returned. The buffer keeps next.Result without copying it.
func (b *buffer) replace(old, next *rules.Record) error {
	b.namespace = b.keep(next.Namespace, b.namespace)
	next.Namespace, next.Step, next.Fingerprint = b.namespace, b.keep(next.Step, old.Step), b.keep(next.Fingerprint, old.Fingerprint)
	next.Key, next.Note, next.Attempt = b.keep(next.Key, ""), b.keep(next.Note, old.Note), b.keep(next.Attempt, old.Attempt)
	next.Traceparent = b.keep(next.Traceparent, old.Traceparent)
	if next.Actor != "" {
		b.actor = b.keep(next.Actor, b.actor)
		next.Actor = b.actor
	}
	if old.State == api.StateAbsent {
		b.addToFilters(recordSpace, old.Name)
	}
	if old.Settled() {
		for _, s := range b.surveys {
			s.replaced[next.Name] = true
		}
	}
	if err := b.put(changeOf(next.Name, old), next); err != nil || old.Step == next.Step {
		return err
	}
	return b.leaveStep(stepOf(old), old.Key)
}

// remove deletes a record, whether or not it has expired.
func (b *buffer) remove(stored *rules.Record) error {
	b.swept += footprint(stored)
	if stored.Settled() {
		b.purged = b.purged.with(span{stored.Deadline, stored.Deadline})
	}
	return b.replace(stored, new(rules.Absent(stored.Name)))
}

// keep returns text in the form to store. It reuses kept, which is stored already, if that is equal. A
// caller's text may be a slice of a large string, all of which the layer would keep alive.
func (b *buffer) keep(text, kept string) string {
	switch {
	case text == kept:
		return kept
	case b.cloneStrings:
		return strings.Clone(text)
	}
	return text
}

// put stores next in place of the record that old describes.
func (b *buffer) put(old change, next *rules.Record) error {
	if b.counted {
		row, err := b.row(next.Namespace)
		if err != nil {
			return err
		}
		now := changeOf(next.Name, next)
		b.totalBytes += row.tally(&old, -1) + row.tally(&now, 1)
	}
	lastChanged := b.active.records.put(next.Name, b.Index, next)
	if lastChanged <= b.written { // Otherwise the record is in b.changes already.
		b.changes = append(b.changes, old)
	}
	if key := copyKeyOf(next); key != "" {
		b.copies = append(b.copies, key)
	}
	b.count(footprint(next))
	if next.Settled() {
		b.NextExpiry, b.dirtyExpiry = min(b.NextExpiry, next.Deadline), min(b.dirtyExpiry, next.Deadline)
	}
	return nil
}

// leaveStep removes from the index a step, if any, that a key's record no longer names, unless it
// has been granted to another key since.
func (b *buffer) leaveStep(step rules.Name, key string) error {
	if step.Key == "" {
		return nil
	}
	granted, err := b.stepKey(step)
	if err == nil && granted == key {
		b.setStep(step, "")
	}
	return err
}

func changeOf(name rules.Name, stored *rules.Record) change {
	c := change{Name: name, wasOpen: stored.Open(), wasLease: leaseOf(stored), wasCopy: copyKeyOf(stored)}
	if stored.Settled() {
		c.wasExpiry = stored.Deadline
	}
	if stored.State != api.StateAbsent {
		c.wasBytes = footprint(stored)
	}
	return c
}

// leaseOf returns a record's place in the index of leases, or zero if it has none.
func leaseOf(r *rules.Record) clock.Time {
	if !r.Open() || r.DoubtTold {
		return 0
	}
	return r.Deadline
}

// granted records the token of a new grant, and points its step at it.
func (b *buffer) granted(r *rules.Record) {
	b.lastToken = r.Token
	if r.Step != "" {
		b.addToFilters(stepSpace, stepOf(r))
		b.setStep(stepOf(r), r.Key)
		for _, s := range b.surveys {
			s.granted[stepOf(r)] = true
		}
	}
}

func (b *buffer) setStep(step rules.Name, key string) {
	lastChanged := b.active.steps.put(step, b.Index, &key)
	if lastChanged <= b.written {
		b.steps = append(b.steps, step)
	}
}

// addToFilters must be called before a name gets its first value, or else the Bloom filter would
// hide that value from readers.
func (b *buffer) addToFilters(in space, name rules.Name) {
	key := b.stored.keyOf(in, name)
	b.filter.add(key)
	b.nextFilter.add(key)
}

// count adds a changed record of this size to the sizes of the buffer and of the active layer.
func (b *buffer) count(bytes int) {
	const overhead = 160 // of a version and its map entry
	b.bytes += bytes
	b.active.bytes += bytes + overhead
}

// countUnused counts the part of a decoded entry that had no effect, since the rest may keep it in
// memory. The buffer had the size before when the entry's operations began.
func (b *buffer) countUnused(entry *Entry, before int) {
	if used := b.bytes - before; 0 < used && used < entry.encodedBytes {
		b.count(entry.encodedBytes - used)
	}
}

// take empties the buffer, and returns what it held. Pebble must have committed the last change set
// by now, because take may drop the layer that held it.
func (b *buffer) take() *changeSet {
	taken := &changeSet{b.dirty, b.meta, b.active}
	b.takenRows, b.written = b.rows, b.Index
	b.dirty = dirty{changes: make([]change, 0, len(b.changes)), rows: map[string]*StoredNamespace{}}
	b.dirtyExpiry, b.takenExpiry = clock.Never, b.dirtyExpiry
	if b.active.bytes >= maxLayerBytes {
		b.rotateLayers()
	}
	return taken
}

func (b *buffer) rotateLayers() { b.active, b.previous = newLayer(b.active), b.active }
