package state

import (
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/proto/clock"
)

const maxBufferBytes = 1 << 20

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
}

// dirty lists what has changed since the buffer was last handed to Pebble.
type dirty struct {
	changes   []change // in order of first change
	steps     []rules.Name
	journaled []uint64 // the indexes of the entries in the journal
	bytes     int      // an estimate of the Pebble batch's size
	swept     int      // bytes of expired records deleted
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
	wasBytes  int        // zero if it was absent
}

func newBuffer(at meta, cloneStrings bool) *buffer {
	return &buffer{readState: readState{view: view{meta: at, active: new(layer), previous: new(layer)}}, written: at.Index, cloneStrings: cloneStrings}
}

// replace stores next, which may be absent, in place of old, which must be what [readState.record]
// returned. The buffer keeps next.Result without copying it.
func (b *buffer) replace(old, next *rules.Record) error {
	if b.cloneStrings {
		// A caller's key may be a slice of a large string, all of which the layer would keep alive.
		for _, text := range [...]*string{&next.Namespace, &next.Key, &next.Step, &next.Fingerprint, &next.Note, &next.Attempt} {
			*text = strings.Clone(*text)
		}
	}
	if old.State == api.StateAbsent {
		b.addToFilters(recordSpace, old.Name)
	}
	lastChanged := b.active.records.put(next.Name, b.Index, next)
	if lastChanged <= b.written { // Otherwise the record is in b.changes already.
		b.changes = append(b.changes, changeOf(next.Name, old))
	}
	b.count(footprint(next))
	if next.Settled() {
		b.NextExpiry = min(b.NextExpiry, next.Deadline)
	}

	if old.Step == "" || old.Step == next.Step {
		return nil
	}
	// The record no longer names its old step. Remove that step from the index, unless it has been
	// granted to another key since.
	key, err := b.stepKey(stepOf(old))
	if err == nil && key == old.Key {
		b.setStep(stepOf(old), "")
	}
	return err
}

func changeOf(name rules.Name, stored *rules.Record) change {
	c := change{Name: name, wasOpen: stored.Open()}
	if stored.Settled() {
		c.wasExpiry = stored.Deadline
	}
	if stored.State != api.StateAbsent {
		c.wasBytes = footprint(stored)
	}
	return c
}

// granted records the token of a new grant, and points its step at it.
func (b *buffer) granted(r *rules.Record) {
	b.lastToken = r.Token
	if r.Step != "" {
		b.addToFilters(stepSpace, stepOf(r))
		b.setStep(stepOf(r), r.Key)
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

// take empties the buffer, and returns what it held. Pebble must have committed the last change set
// by now, because take may drop the layer that held it.
func (b *buffer) take() *changeSet {
	taken := &changeSet{b.dirty, b.meta, b.active}
	b.dirty, b.written = dirty{changes: make([]change, 0, len(b.changes))}, b.Index
	if b.active.bytes >= maxLayerBytes {
		b.rotateLayers()
	}
	return taken
}

func (b *buffer) rotateLayers() { b.active, b.previous = new(layer), b.active }
