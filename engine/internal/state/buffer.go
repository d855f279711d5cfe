package state

import (
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/proto/clock"
)

const maxBufferBytes = 1 << 20

// buffer is the state as Apply sees it, and what of it Pebble has yet to be given.
//
// Changes gather over many entries. A claim and its commit then reach Pebble as
// one record, with no trace in the index of open ones, and in order of key.
type buffer struct {
	state // its reader is open while an entry is being applied
	dirty
	written uint64  // the index of the last changes that were taken
	filling *filter // the next filter, while it is being built
	detach  bool    // operations come straight from their callers
}

// dirty is what has changed since the last write.
type dirty struct {
	changes   []change // in order of first change
	steps     []rules.Name
	journaled []uint64 // the indexes of the entries in the journal
	bytes     int
	swept     int // bytes
}

// changeSet is one write: what has changed, and the layer that has it as of meta.
type changeSet struct {
	dirty
	meta
	layer *layer
}

// change names a record to write, and says what the database has in its place.
type change struct {
	rules.Name
	wasOpen    bool
	wasExpiry  clock.Time // zero unless it was settled
	wasStoring int        // bytes; zero if it was absent
}

func newBuffer(at meta, detach bool) *buffer {
	return &buffer{state: state{view: view{meta: at, young: new(layer), old: new(layer)}}, written: at.Index, detach: detach}
}

// replace puts next, which may be absent, in place of old, which is what
// [state.record] returned. It keeps next's result.
func (b *buffer) replace(old, next *rules.Record) error {
	if b.detach { // a key may be a part of a large string, which the layer would keep
		for _, text := range [...]*string{&next.Namespace, &next.Key, &next.Step, &next.Fingerprint, &next.Note, &next.Attempt} {
			*text = strings.Clone(*text)
		}
	}
	if old.State == api.StateAbsent {
		b.noteName(recordSpace, old.Name)
	}
	if b.young.records.put(next.Name, b.Index, next) <= b.written {
		b.changes = append(b.changes, changeOf(next.Name, old))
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

func changeOf(name rules.Name, stored *rules.Record) change {
	c := change{Name: name, wasOpen: stored.Open()}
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

// take empties the buffer. The database must have what was taken before, since the
// old layer may go.
func (b *buffer) take() *changeSet {
	taken := &changeSet{b.dirty, b.meta, b.young}
	b.dirty, b.written = dirty{changes: make([]change, 0, len(b.changes))}, b.Index
	if b.young.bytes >= maxLayerBytes {
		b.age()
	}
	return taken
}

func (b *buffer) age() { b.young, b.old = new(layer), b.young }
