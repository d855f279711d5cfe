package storage

import (
	"bytes"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/clock"
)

const (
	maxBufferBytes    = 1 << 20
	maxOpenCacheBytes = 16 << 20
)

// buffer is the state as Apply sees it: the database, under the changes that
// have yet to be written to it.
//
// A machine that syncs writes them after each entry. One that does not can let
// them gather until somebody reads. A claim and its commit then reach Pebble as
// one record, with no trace in the index of open ones, and in order of key.
type buffer struct {
	meta
	stored *reader // open while an entry is being applied

	changes []change           // in order of first change
	changed map[rules.Name]int // their places
	steps   map[rules.Name]string
	bytes   int

	// open has some of the open records in the database: those written lately,
	// so that a commit seldom has to read.
	open      map[rules.Name]rules.Record
	openBytes int
}

// change is a record to write, and what the database has in its place.
type change struct {
	rules.Record
	wasOpen    bool
	wasExpiry  clock.Time // zero unless it was settled
	wasStoring int        // bytes; zero if it was absent
}

func newBuffer(at meta) *buffer {
	return &buffer{
		meta:    at,
		changed: map[rules.Name]int{},
		steps:   map[rules.Name]string{},
		open:    map[rules.Name]rules.Record{},
	}
}

func (b *buffer) record(name rules.Name) (rules.Record, error) {
	if i, ok := b.changed[name]; ok {
		r := b.changes[i].Record
		r.Result = bytes.Clone(r.Result) // a caller owns its answer
		return r, nil
	}
	if r, ok := b.open[name]; ok {
		return r, nil
	}
	return b.stored.record(name)
}

func (b *buffer) stepKey(step rules.Name) (string, error) {
	if key, ok := b.steps[step]; ok {
		return key, nil
	}
	return b.stored.stepKey(step)
}

// replace puts next, which may be absent, in place of old, which is what
// [buffer.record] returned.
func (b *buffer) replace(old, next *rules.Record) error {
	i, ok := b.changed[old.Name]
	if !ok {
		i, b.changed[old.Name] = len(b.changes), len(b.changes)
		b.changes = append(b.changes, changeOf(old))
	}
	c := &b.changes[i]
	c.Record, c.Result = *next, bytes.Clone(next.Result)
	b.bytes += footprint(next)
	if next.Settled() {
		b.NextExpiry = min(b.NextExpiry, next.Deadline)
	}

	if old.Step == "" || old.Step == next.Step {
		return nil
	}
	// The record leaves the step index, unless a later key has taken its place.
	key, err := b.stepKey(stepOf(old))
	if err == nil && key == old.Key {
		b.steps[stepOf(old)] = ""
	}
	return err
}

func changeOf(stored *rules.Record) (c change) {
	c.wasOpen = stored.Open()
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
		b.steps[stepOf(r)] = r.Key
	}
}

// written empties the buffer, once the database has its changes.
func (b *buffer) written() {
	if b.openBytes > maxOpenCacheBytes {
		clear(b.open)
		b.openBytes = 0
	}
	for i := range b.changes {
		c := &b.changes[i]
		if _, cached := b.open[c.Name]; cached {
			delete(b.open, c.Name)
			b.openBytes -= c.wasStoring
		}
		if c.Open() {
			b.open[c.Name] = c.Record
			b.openBytes += footprint(&c.Record)
		}
	}
	clear(b.changes)
	clear(b.changed)
	clear(b.steps)
	b.changes, b.bytes = b.changes[:0], 0
}
