package state

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
)

// This file writes the history, and history.go reads it. An event is stored under its id, in the same
// Pebble batch as the change that it tells of, and has an entry in each of two indexes; see keys.go.
//
// Like a token, an id is the clock in microseconds, or the last id plus one if that is greater. So ids
// are in the order of the log, say how old their events are, and keep rising in a restored store.

// eventChange is an event that Pebble does not have as it now is.
type eventChange struct {
	id uint64
	*StoredEvent
	how how
}

type how int

const (
	added how = iota
	rewritten
	trimmed
)

func (e *StoredEvent) name() rules.Name { return rules.Name{Namespace: e.Namespace, Key: e.Key} }

func (e *StoredEvent) footprint() int64 {
	return int64(recordOverhead + 3*len(e.Namespace) + 2*len(e.Key) + len(e.Step) + len(e.Fingerprint) + len(e.Actor) + len(e.Note) + len(e.Digest))
}

func storedEvent(e *rules.Event) *StoredEvent {
	return &StoredEvent{
		Time: int64(e.Time), Namespace: e.Namespace, Key: e.Key, Step: e.Step, Op: string(e.Op), State: string(e.State),
		Token: uint64(e.Token), Actor: e.Actor, Note: e.Note, Digest: e.Digest, Redacted: e.Redacted, Fingerprint: e.Fingerprint,
	}
}

func (r *reader) event(id uint64) (*StoredEvent, error) {
	r.key = appendID(append(r.key[:0], byte(eventSpace)), id)
	value, found, err := r.get(r.byName, r.key)
	if !found {
		return nil, cmp.Or(err, fmt.Errorf("the database is corrupt: the event %d is in an index, and is missing", id))
	}
	return decodeEvent(value)
}

func decodeEvent(value []byte) (*StoredEvent, error) {
	e := new(StoredEvent)
	if err := e.UnmarshalVT(value); err != nil {
		return nil, fmt.Errorf("a stored event is corrupt: %w", err)
	}
	return e, nil
}

// eachEvent calls use with the events after an id that an index has under prefix, oldest first.
func (r *reader) eachEvent(prefix []byte, after uint64, use func(id uint64, e *StoredEvent) error) error {
	from, to := appendID(slices.Clone(prefix), after+1), append(slices.Clone(prefix), 0xff)
	return r.each(from, to, func(key, _ []byte) error {
		e, err := r.event(idOf(key))
		if err != nil {
			return err
		}
		return use(idOf(key), e)
	})
}

// tell adds events to the history of the row's namespace.
func (b *buffer) tell(row *StoredNamespace, events ...rules.Event) {
	for i := range events {
		b.LastEvent = max(b.LastEvent+1, uint64(b.Clock))
		b.changeEvent(row, eventChange{b.LastEvent, storedEvent(&events[i]), added})
	}
}

func (b *buffer) changeEvent(row *StoredNamespace, c eventChange) {
	b.events = append(b.events, c)
	b.bytes += int(c.footprint())
	switch c.how {
	case added:
		b.tallyEvent(row, c.footprint())
	case trimmed:
		b.tallyEvent(row, -c.footprint())
		b.swept += int(c.footprint())
	case rewritten:
	}
}

func (b *buffer) tallyEvent(row *StoredNamespace, bytes int64) {
	row.HistoryBytes += bytes
	b.totalBytes += bytes
}

// redactEvents erases the notes and digests in a key's events that predate a moment. A digest must go
// too, since a short result can be guessed from it. It goes back only as far as the last redaction, and
// reports whether it met any event. Pebble must have all the earlier entries.
func (b *buffer) redactEvents(row *StoredNamespace, name rules.Name, until uint64) (met bool, _ error) {
	redact := func(id uint64, e *StoredEvent) bool {
		if met = true; !e.predates(id, until) || !e.erasable() {
			return false
		}
		b.tallyEvent(row, -int64(len(e.Note)+len(e.Digest)))
		e.Note, e.Digest, e.Redacted = "", nil, true
		return true
	}
	buffered := map[uint64]bool{} // This entry has changed these, so Pebble's are out of date.
	for _, c := range slices.Backward(b.events) {
		if c.name() != name {
			continue
		}
		if c.isRedaction() {
			return met, nil
		}
		buffered[c.id] = true
		redact(c.id, c.StoredEvent)
	}
	prefix := eventsOfKey(nil, name)
	iter, err := b.stored.scan(prefix, append(slices.Clone(prefix), 0xff))
	if err != nil {
		return false, err
	}
	for iter.Last(); iter.Valid(); iter.Prev() {
		id := idOf(iter.Key())
		e, err := b.stored.event(id)
		if err != nil || e.isRedaction() {
			return met, errors.Join(err, iter.Close())
		}
		if !buffered[id] && redact(id, e) {
			b.changeEvent(row, eventChange{id, e, rewritten})
		}
	}
	return met, iter.Close()
}

func (e *StoredEvent) erasable() bool    { return e.Note != "" || len(e.Digest) > 0 }
func (e *StoredEvent) isRedaction() bool { return api.EventOp(e.Op) == api.EventRedact }

// predates reports whether the event is about what came before a purge. Its id alone cannot say, since
// an ordinary claim is stored only once something else has happened, which may be after the purge began.
func (e *StoredEvent) predates(id, until uint64) bool {
	return id <= until || e.Token != 0 && e.Token <= until
}

// redact does the part of an [api.Redact] that the rules cannot see: the history, and a record that has
// expired and is still stored.
func (b *buffer) redact(row *StoredNamespace, w *write, actor string, keep rules.Keep) error {
	stored, shown := &w.Facts.Record, &w.Decision.Record
	met, err := b.redactEvents(row, stored.Name, math.MaxUint64)
	if err != nil {
		return err
	}
	if met || w.Effect != rules.None && (shown.Redacted || shown.Repeat(keep)) {
		b.tell(row, shown.Event(api.EventRedact, b.Clock, actor))
	}
	if stored.State != shown.State && shown.State == api.StateAbsent {
		return b.remove(stored)
	}
	return nil
}

// events writes the changes to the history and to its indexes, each in the order of its keys.
func (w *writer) events(changes []eventChange) {
	for _, c := range changes {
		if w.key = appendID(append(w.key[:0], byte(eventSpace)), c.id); c.how == trimmed {
			w.check(w.batch.Delete(w.key, nil))
		} else {
			w.setMessage(w.key, c.StoredEvent)
		}
	}
	for _, c := range changes {
		w.indexEvent(eventsOfNamespace(w.key[:0], c.Namespace), c)
	}
	slices.SortFunc(changes, func(a, b eventChange) int { return cmp.Or(compareNames(a.name(), b.name()), cmp.Compare(a.id, b.id)) })
	for _, c := range changes {
		w.indexEvent(eventsOfKey(w.key[:0], c.name()), c)
	}
}

func (w *writer) indexEvent(prefix []byte, c eventChange) {
	switch w.key = appendID(prefix, c.id); c.how {
	case added:
		w.check(w.batch.Set(w.key, nil, nil))
	case trimmed:
		w.check(w.batch.SingleDelete(w.key, nil)) // This is safe, as each was set once.
	case rewritten:
	}
}
