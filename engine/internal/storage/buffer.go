package storage

import (
	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/clock"
)

const maxBufferBytes = 1 << 20

// buffer is the state as Apply sees it, and what of it Pebble has yet to be given.
//
// Changes gather over many entries. A claim and its commit then reach Pebble as
// one record, with no trace in the index of open ones, and in order of key.
type buffer struct {
	state           // its reader is open while an entry is being applied
	written uint64  // the index that the database is at
	filling *filter // the next filter, while it is being built

	changes   []change // in order of first change
	steps     []rules.Name
	journaled []uint64 // the indexes of the entries in the journal
	bytes     int
	swept     int // bytes
}

// change names a record to write, and says what the database has in its place.
type change struct {
	rules.Name
	wasOpen    bool
	wasExpiry  clock.Time // zero unless it was settled
	wasStoring int        // bytes; zero if it was absent
}

func newBuffer(at meta) *buffer {
	return &buffer{state: state{view: view{meta: at, young: new(layer), old: new(layer)}}, written: at.Index}
}

// replace puts next, which may be absent, in place of old, which is what
// [state.record] returned. It keeps next's result.
func (b *buffer) replace(old, next *rules.Record) error {
	if old.State == api.StateAbsent {
		b.noteName(recordSpace, old.Name)
	}
	if b.young.records.put(old.Name, b.Index, next) <= b.written {
		b.changes = append(b.changes, changeOf(old))
	}
	b.count(footprint(next))
	if next.Settled() {
		b.NextExpiry = min(b.NextExpiry, next.Deadline)
	}

	if old.Step == "" || old.Step == next.Step {
		return nil
	}
	// The record leaves the step index, unless a later key has taken its place.
	key, err := b.stepKey(stepOf(old))
	if err == nil && key == old.Key {
		b.setStep(stepOf(old), "")
	}
	return err
}

func changeOf(stored *rules.Record) change {
	c := change{Name: stored.Name, wasOpen: stored.Open()}
	if stored.Settled() {
		c.wasExpiry = stored.Deadline
	}
	if stored.State != api.StateAbsent {
		c.wasStoring = footprint(stored)
	}
	return c
}

// granted notes the token and the step of a new grant.
func (b *buffer) granted(r *rules.Record) {
	b.lastToken = r.Token
	if r.Step != "" {
		b.noteName(stepSpace, stepOf(r))
		b.setStep(stepOf(r), r.Key)
	}
}

func (b *buffer) setStep(step rules.Name, key string) {
	if b.young.steps.put(step, b.Index, &key) <= b.written {
		b.steps = append(b.steps, step)
	}
}

// noteName must come before a name is given a value that it may not have had.
func (b *buffer) noteName(in space, name rules.Name) {
	key := b.stored.keyOf(in, name)
	b.filter.add(key)
	b.filling.add(key)
}

func (b *buffer) count(bytes int) {
	const inMemory = 160 // what a version and its place in the map take, beyond its footprint
	b.bytes += bytes
	b.young.bytes += bytes + inMemory
}

// wrote empties the buffer, once the database has its changes. Only then can the
// young layer grow old, since they are all to be found in it.
func (b *buffer) wrote() {
	clear(b.changes)
	clear(b.steps)
	b.changes, b.steps, b.journaled = b.changes[:0], b.steps[:0], b.journaled[:0]
	b.written, b.bytes, b.swept = b.Index, 0, 0
	if b.young.bytes >= maxLayerBytes {
		b.age()
	}
}

func (b *buffer) age() { b.young, b.old = new(layer), b.young }
