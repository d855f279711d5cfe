package state

import (
	"cmp"
	"slices"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/internal/proto/wire"
)

// The leader finds the tasks that are due by reading its own state, which may have changed by the time
// that they are applied. So each task checks again what it is to do, and does no harm if it is repeated.

// These bound the work of one entry. maxTrimmed decides what every replica stores, so it can change
// only with the version of the rules.
const maxLapsed, maxTrimmed = 256, 1024

// readsHistory reports whether the entry looks for events or copies, which only Pebble can be searched for.
func (e *Entry) readsHistory() bool {
	return slices.ContainsFunc(e.Tasks, func(t *wire.Task) bool { return t.Kind == wire.Task_TRIM || t.Kind == wire.Task_PURGE }) ||
		slices.ContainsFunc(e.Batches, func(ops []api.Op) bool {
			return slices.ContainsFunc(ops, func(op api.Op) bool { _, ok := op.(api.Redact); return ok })
		})
}

func (b *buffer) do(task *wire.Task, actor string) error {
	if task.Kind == wire.Task_SCRUB {
		b.ScrubIndex, b.ScrubDue = b.Index, b.Clock.Add(scrubInterval)
		return nil
	}
	row, err := b.row(task.Namespace)
	if err != nil {
		return err
	}
	event := rules.Event{Name: rules.Name{Namespace: task.Namespace}, Time: b.Clock, Actor: actor, Note: task.Note}
	switch task.Kind {
	case wire.Task_LAPSE:
		return b.eachRecord(task, func(stored *rules.Record) error { return b.lapse(row, stored) })
	case wire.Task_TRIM:
		return b.trim(row, task.Namespace)
	case wire.Task_SET_POLICY:
		if event.Op = api.EventPolicy; row.setPolicy(task) {
			b.tell(row, event)
			b.revise(task.Namespace)
		}
	case wire.Task_CLOSE, wire.Task_HAND_OVER, wire.Task_OPEN, wire.Task_DISOWN:
		b.move(row, task, event)
	case wire.Task_BEGIN_PURGE:
		if b.moves.of(task.Namespace).underWay() {
			break
		}
		// The event's id is the moment of the purge, so it must lie between the earlier tokens and the later.
		event.Op, b.LastEvent = api.EventPurge, max(b.LastEvent, uint64(b.lastToken))
		b.tell(row, event)
		row.PurgedUntil, b.lastToken = b.LastEvent, api.Token(b.LastEvent)
	case wire.Task_PURGE:
		b.revise(task.Namespace) // The purge began before the namespace was closed.
		return b.eachRecord(task, func(stored *rules.Record) error { return b.purge(row, stored) })
	}
	return nil
}

func (b *buffer) eachRecord(task *wire.Task, use func(stored *rules.Record) error) error {
	for _, key := range task.Keys {
		stored, err := b.record(rules.Name{Namespace: task.Namespace, Key: key})
		if err == nil {
			err = use(&stored)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *buffer) lapse(row *StoredNamespace, stored *rules.Record) error {
	r := stored.At(b.Clock)
	if r.State != api.StateInDoubt || r.DoubtTold {
		return nil
	}
	b.tell(row, r.Untold()...)
	r.MarkTold()
	return b.replace(stored, &r)
}

func (b *buffer) trim(row *StoredNamespace, namespace string) error {
	count := 0
	return b.stored.eachEvent(eventsOfNamespace(nil, namespace), row.TrimmedTo, func(id uint64, e *StoredEvent) error {
		if count++; count > maxTrimmed || !row.trims(id, b.Clock) {
			return errEnough
		}
		b.changeEvent(row, eventChange{id, e, trimmed})
		row.TrimmedTo, row.TrimmedAt, b.trimmedTo = id, b.Index, max(b.trimmedTo, id)
		return nil
	})
}

func (row *StoredNamespace) trims(id uint64, now clock.Time) bool {
	return clock.Time(id).Add(row.keepHistory()) <= now
}

// setPolicy reports whether the task has changed anything.
func (row *StoredNamespace) setPolicy(t *wire.Task) (changed bool) {
	before := row.public("")
	row.MaxBytes, row.MaxTtl = *cmp.Or(t.MaxBytes, &row.MaxBytes), *cmp.Or(t.MaxTtl, &row.MaxTtl)
	row.MaxOpen, row.Rate = *cmp.Or(t.MaxOpen, &row.MaxOpen), *cmp.Or(t.Rate, &row.Rate)
	row.KeepAll, row.KeepHistory = *cmp.Or(t.KeepAll, &row.KeepAll), *cmp.Or(t.KeepHistory, &row.KeepHistory)
	return row.public("") != before
}

func (b *buffer) purge(row *StoredNamespace, stored *rules.Record) error {
	_, err := b.redactEvents(row, stored.Name, row.PurgedUntil)
	if err != nil || stored.State == api.StateAbsent || !predates(stored, row.PurgedUntil) {
		return err
	}
	return b.remove(stored)
}

// predates reports whether a record was made, and last granted, before the moment of a purge.
func predates(r *rules.Record, until uint64) bool {
	return uint64(r.Token) <= until && uint64(r.CreatedAt) <= until
}

// Lapses returns the tasks for some of the leases that have ended by now, and that no event tells of.
func (m *Machine) Lapses(now clock.Time) (tasks []*wire.Task, _ error) {
	count := 0
	err := m.readWritten(func(r *reader, _ meta) error {
		return r.eachLapsed(now, func(name rules.Name) error {
			if len(tasks) == 0 || tasks[len(tasks)-1].Namespace != name.Namespace {
				tasks = append(tasks, &wire.Task{Kind: wire.Task_LAPSE, Namespace: name.Namespace})
			}
			last := tasks[len(tasks)-1]
			last.Keys = append(last.Keys, name.Key)
			if count++; count == maxLapsed {
				return errEnough
			}
			return nil
		})
	})
	return tasks, err
}

// NextTrim returns the task for the first namespace, from that one on, whose oldest event is due to be
// deleted. It returns nil if there is none.
func (m *Machine) NextTrim(from string, now clock.Time) (task *wire.Task, _ error) {
	err := m.readWritten(func(r *reader, _ meta) error {
		return r.eachRow(from, func(namespace string, row *StoredNamespace) error {
			if row.HistoryBytes == 0 {
				return nil
			}
			err := r.eachEvent(eventsOfNamespace(nil, namespace), row.TrimmedTo, func(id uint64, _ *StoredEvent) error {
				if row.trims(id, now) {
					task = &wire.Task{Kind: wire.Task_TRIM, Namespace: namespace}
				}
				return errEnough
			})
			if task != nil {
				return errEnough
			}
			return err
		})
	})
	return task, err
}
