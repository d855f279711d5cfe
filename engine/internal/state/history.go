package state

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/internal/proto/fault"
)

// cursor is a reader's place among the events.
type cursor struct {
	after uint64 // the id of the last event that it has had

	// began is the applied index when the reader asked for the oldest events. Namespaces keep their
	// events for different times, so later ones may have been trimmed by then, and those are no loss
	// to it. It is zero once the reader has passed them.
	began uint64
}

func parseCursor(text string) (c cursor, err error) {
	if text == "" {
		return c, nil
	}
	after, began, both := strings.Cut(strings.TrimSpace(text), "-")
	if c.after, err = strconv.ParseUint(after, 10, 63); both && err == nil {
		c.began, err = strconv.ParseUint(began, 10, 63)
	}
	if err != nil {
		return c, fault.Invalid("after: %.60q is not the cursor of an event", text)
	}
	return c, nil
}

func (c cursor) String() string {
	if c.began == 0 {
		return strconv.FormatUint(c.after, 10)
	}
	return fmt.Sprint(c.after, "-", c.began)
}

func (e *StoredEvent) public(cursor string) api.Event {
	return api.Event{
		Cursor: cursor, Time: clock.Time(e.Time).UTC(), Namespace: e.Namespace, Key: e.Key, Step: e.Step,
		Op: api.EventOp(e.Op), State: api.State(e.State), Token: api.Token(e.Token), Actor: e.Actor, Note: e.Note,
		Digest: hex.EncodeToString(e.Digest), Redacted: e.Redacted,
	}
}

// Events reads the next page of events. The store's time is now.
func (m *Machine) Events(query api.Events, now clock.Time) (api.EventPage, error) {
	c, err := parseCursor(query.After)
	last := m.Position().LastEvent
	page := api.EventPage{Events: []api.Event{}, Next: c.String()}
	switch {
	case err != nil:
		return page, err
	case c.after > max(last, uint64(now)):
		return page, fault.Invalid("after: the cursor is from the future, so it is not this store's")
	case c.after >= last: // This spares a follower's polls the write of the buffer.
		return page, nil
	}
	var lost error
	err = m.readWritten(func(r *reader, at meta) (err error) {
		if query.After == "" {
			c.began = at.Index
		}
		if lost, err = c.missed(r, query.Namespace, at); lost != nil || err != nil {
			return err
		}
		advance := func(id uint64) string {
			if c.after = id; id >= at.trimmedTo {
				c.began = 0
			}
			return c.String()
		}
		err = r.eachEventOf(query.Namespace, c.after, func(id uint64, e *StoredEvent) error {
			if page.Events = append(page.Events, e.public(advance(id))); len(page.Events) == query.Limit {
				return errEnough
			}
			return nil
		})
		if len(page.Events) < query.Limit {
			advance(at.LastEvent)
		}
		page.Next = c.String()
		return err
	})
	return page, cmp.Or(err, lost)
}

// eachEventOf calls use with the events after an id of a namespace, or of all if that is empty.
func (r *reader) eachEventOf(namespace string, after uint64, use func(uint64, *StoredEvent) error) error {
	if namespace != "" {
		return r.eachEvent(eventsOfNamespace(nil, namespace), after, use)
	}
	return r.each(appendID(eventSpace.start(), after+1), eventSpace.end(), func(key, value []byte) error {
		e, err := decodeEvent(value)
		if err != nil {
			return err
		}
		return use(idOf(key), e)
	})
}

// missed returns the refusal for a reader whose next events have been trimmed, in that namespace or in
// any if it is empty. Its second result is an error of the database.
func (c cursor) missed(r *reader, namespace string, at meta) (refusal, _ error) {
	if c.after >= at.trimmedTo {
		return nil, nil
	}
	err := r.eachRow(namespace, func(name string, row *StoredNamespace) error {
		if namespace != "" && name != namespace {
			return errEnough
		}
		if row.TrimmedTo > c.after && row.TrimmedAt > c.began {
			refusal = fault.New(api.Trimmed, "after: the namespace %q keeps no events up to %s any more, and some were after this cursor; "+
				"start again without it", name, clock.Time(row.TrimmedTo).UTC().Format("2006-01-02T15:04:05Z"))
			return errEnough
		}
		return nil
	})
	return refusal, err
}

// History reads one page of a key's events, at the applied clock.
func (m *Machine) History(query api.History) (page api.EventPage, _ error) {
	c, err := parseCursor(query.After)
	if err != nil {
		return page, err
	}
	page.Events = []api.Event{}
	name := rules.Name{Namespace: query.Namespace, Key: query.Key}
	err = m.readWritten(func(r *reader, at meta) error {
		kept, more, err := r.eventsAround(name, c.after, query.Limit)
		if err != nil {
			return err
		}
		if more {
			page.Next = cursor{after: kept[len(kept)-1].id}.String()
		}
		for _, e := range kept {
			page.Events = append(page.Events, e.public(cursor{after: e.id}.String()))
		}
		record, err := r.record(name)
		if record = record.At(at.Clock); !more && err == nil {
			for _, e := range record.Untold() {
				page.Events = append(page.Events, storedEvent(&e).public(""))
			}
		}
		return err
	})
	putInOrder(page.Events)
	return page, err
}

// putInOrder sorts a key's events by time. An ordinary claim or commit is kept only once something else
// happens, which may be after a redaction. If one entry had both, only the redaction's state says which
// came first.
func putInOrder(events []api.Event) {
	slices.SortStableFunc(events, func(a, b api.Event) int { return a.Time.Compare(b.Time) })
	for i := 1; i < len(events); i++ {
		redaction, next := events[i-1], events[i]
		ordinary := next.Op == api.EventClaim || next.Op == api.EventMark || next.Op == api.EventCommit && redaction.State == api.StateCommitted
		if redaction.Op == api.EventRedact && ordinary && next.Time.Equal(redaction.Time) && next.Token == redaction.Token {
			events[i-1], events[i] = next, redaction
		}
	}
}

// eventsAround returns up to limit of a key's events after an id, and whether it has more. Among them
// are the purges of its namespace, which explain how a key that was done could run again.
func (r *reader) eventsAround(name rules.Name, after uint64, limit int) (events []eventChange, more bool, _ error) {
	err := r.eachEvent(eventsOfKey(nil, name), after, func(id uint64, e *StoredEvent) error {
		if more = len(events) == limit; more {
			return errEnough
		}
		events = append(events, eventChange{id: id, StoredEvent: e})
		return nil
	})
	if err != nil {
		return nil, false, err
	}
	err = r.eachEvent(eventsOfKey(nil, rules.Name{Namespace: name.Namespace}), after, func(id uint64, e *StoredEvent) error {
		if api.EventOp(e.Op) == api.EventPurge && (!more || id < events[limit-1].id) {
			events = append(events, eventChange{id: id, StoredEvent: e})
		}
		return nil
	})
	slices.SortFunc(events, func(a, b eventChange) int { return cmp.Compare(a.id, b.id) })
	return events, more, err
}
