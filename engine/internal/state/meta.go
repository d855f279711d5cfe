package state

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/proto/clock"
)

// maxDowntimes is how many downtimes the state keeps. A client that sleeps through more restarts or
// elections than this can no longer recognise an old copy of the store.
const maxDowntimes = 64

// meta is the state that belongs to no record.
type meta struct {
	Position
	lastToken  api.Token
	sweptTo    clock.Time       // no stored record expires before this
	restoredAt clock.Time       // the time of the first entry after the last restore
	downtimes  []clock.Interval // oldest first; readers share the array, so it is replaced and never changed

	counted    bool   // the state has rows, leases and events; see [buffer.countAll]
	totalBytes int64  // of all rows, history included
	trimmedTo  uint64 // the highest of any row

	moves moves
}

// initialMeta is the state before the first entry.
var initialMeta = meta{Position: Position{Version: rules.Version1}}

// beginEntry applies everything in an entry except its sweep and its batches.
func (m *meta) beginEntry(entry *Entry) {
	if entry.First {
		kept := m.downtimes[max(len(m.downtimes)+1-maxDowntimes, 0):]
		m.downtimes = append(slices.Clone(kept), clock.Interval{After: m.Clock, Before: entry.Stamp})
	}
	m.Index, m.Clock, m.Version = entry.Index, max(m.Clock, entry.Stamp), max(m.Version, entry.Version)
	if m.Paused && m.restoredAt == 0 {
		m.restoredAt = m.Clock
	}
	m.Paused = m.Paused && !entry.Resume
}

// mustCount reports whether the entry is the first of version 2 or later.
func (m *meta) mustCount(entry *Entry) bool {
	return !m.counted && max(m.Version, entry.Version) >= rules.Version2
}

// adjustForRestore moves a record's QuietSince up to the time of the last restore. The holder may
// have gone on renewing after the backup was made, so its silence counts only from the restore.
func (m *meta) adjustForRestore(r *api.Record) {
	restoredAt := m.restoredAt
	if m.Paused && restoredAt == 0 { // the first entry is yet to come
		restoredAt = m.Clock
	}
	if !r.QuietSince.IsZero() {
		r.QuietSince = max(clock.Of(r.QuietSince), restoredAt).UTC()
	}
}

// WasDown reports whether t lies in one of the store's recent downtimes. This state has no entry
// with such a time, so a client that has seen a record written then got it from a copy of the store
// that went further than this one.
func (m *Machine) WasDown(t clock.Time) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.ContainsFunc(m.published.downtimes, func(down clock.Interval) bool { return down.Contains(t) })
}

// pause pauses a restored store. This is the only change of state that no entry makes, because it
// happens before the new store has a log. It is made durable before any entry, so that a replay
// refuses the same claims.
//
// A state that is paused already is paused afresh, because it may be a copy of a store that was
// resumed later.
func (m *Machine) pause(wall clock.Time) error {
	m.buffer.Paused, m.buffer.Version, m.buffer.restoredAt = true, rules.Latest, 0
	if wall.Check() == nil {
		m.buffer.lastToken = max(m.buffer.lastToken, api.Token(wall))
	}
	value, err := m.buffer.encode()
	if err != nil {
		return err
	}
	return cmp.Or(m.db.Set(metaSpace.start(), value, pebble.NoSync), m.db.Flush())
}

func (m meta) encode() ([]byte, error) {
	stored := StoredMeta{
		Version: uint32(m.Version), Index: m.Index, Clock: int64(m.Clock),
		LastToken: uint64(m.lastToken), SweptTo: int64(m.sweptTo), Paused: m.Paused, RestoredAt: int64(m.restoredAt),
		Counted: m.counted, Bytes: m.totalBytes, LastEvent: m.LastEvent, TrimmedTo: m.trimmedTo, ScrubIndex: m.ScrubIndex, ScrubDue: int64(m.ScrubDue),
		Moves: m.moves.list, Origin: m.moves.origin,
	}
	for _, down := range m.downtimes {
		stored.Downtimes = append(stored.Downtimes, &StoredInterval{After: int64(down.After), Before: int64(down.Before)})
	}
	return stored.MarshalVT()
}

// decodeMeta leaves NextExpiry unset. That is not stored, and comes from the expiry index.
func decodeMeta(value []byte) (meta, error) {
	var s StoredMeta
	if err := s.UnmarshalVT(value); err != nil {
		return meta{}, fmt.Errorf("the stored position is corrupt: %w", err)
	}
	version := rules.Version(s.Version)
	if version < rules.Version1 || version > rules.Latest {
		return meta{}, fmt.Errorf("the state has version %d, and this release reads up to %d; use a newer onceward", version, rules.Latest)
	}
	m := meta{
		Position: Position{
			Index: s.Index, Clock: clock.Time(s.Clock), Version: version, Paused: s.Paused,
			LastEvent: s.LastEvent, ScrubIndex: s.ScrubIndex, ScrubDue: clock.Time(s.ScrubDue),
		},
		lastToken:  api.Token(s.LastToken),
		sweptTo:    clock.Time(s.SweptTo),
		restoredAt: clock.Time(s.RestoredAt),
		counted:    s.Counted, totalBytes: s.Bytes, trimmedTo: s.TrimmedTo,
		moves: moves{s.Moves, s.Origin},
	}
	for _, down := range s.Downtimes {
		m.downtimes = append(m.downtimes, clock.Interval{After: clock.Time(down.After), Before: clock.Time(down.Before)})
	}
	return m, nil
}
