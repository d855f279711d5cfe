package storage

import (
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/clock"
	"github.com/onceward/onceward/internal/machine"
	"github.com/onceward/onceward/internal/rules"
)

var states = []api.State{
	StoredRecord_OPEN:      api.StatePending,
	StoredRecord_COMMITTED: api.StateCommitted,
	StoredRecord_RELEASED:  api.StateReleased,
	StoredRecord_SEALED:    api.StateSealed,
}

func (s *StoredRecord) set(r *rules.Record) {
	state := StoredRecord_OPEN
	if !r.Open() {
		state = StoredRecord_State(slices.Index(states, r.State))
	}
	*s = StoredRecord{
		State:       state,
		Fingerprint: r.Fingerprint,
		Step:        r.Step,
		Note:        r.Note,
		Result:      r.Result,
		Token:       uint64(r.Token),
		Attempts:    int64(r.Attempts),
		Ttl:         r.TTL.Microseconds(),
		CreatedAt:   int64(r.CreatedAt),
		UpdatedAt:   int64(r.UpdatedAt),
		Deadline:    int64(r.Deadline),
		Attempt:     r.Attempt,
		TakenOver:   r.TakenOver,
		StepFreed:   r.StepFreed,
	}
}

func decodeRecord(name rules.Name, value []byte) (rules.Record, error) {
	var s StoredRecord
	if err := s.UnmarshalVT(value); err != nil {
		return rules.Record{}, fmt.Errorf("a stored record is corrupt: %w", err)
	}
	if s.State <= StoredRecord_STATE_UNSPECIFIED || int(s.State) >= len(states) {
		return rules.Record{}, fmt.Errorf("a stored record has the unknown state %d", s.State)
	}
	return rules.Record{
		Name:        name,
		State:       states[s.State],
		Fingerprint: s.Fingerprint,
		Step:        s.Step,
		Note:        s.Note,
		Result:      s.Result,
		Token:       api.Token(s.Token),
		Attempts:    int(s.Attempts),
		TTL:         time.Duration(s.Ttl) * time.Microsecond,
		CreatedAt:   clock.Time(s.CreatedAt),
		UpdatedAt:   clock.Time(s.UpdatedAt),
		Deadline:    clock.Time(s.Deadline),
		Attempt:     s.Attempt,
		TakenOver:   s.TakenOver,
		StepFreed:   s.StepFreed,
	}, nil
}

// footprint estimates the bytes that a record takes, in memory or on disk.
func footprint(r *rules.Record) int {
	return 128 + 2*(len(r.Namespace)+len(r.Key)+len(r.Step)) + len(r.Fingerprint) + len(r.Note) + len(r.Attempt) + len(r.Result)
}

// meta is the state that belongs to no record.
type meta struct {
	machine.Position
	lastToken api.Token
	sweptTo   clock.Time
}

func (m meta) encode() ([]byte, error) {
	stored := StoredMeta{
		Layout: layoutVersion, Index: m.Index, Clock: int64(m.Clock),
		LastToken: uint64(m.lastToken), SweptTo: int64(m.sweptTo),
	}
	return stored.MarshalVT()
}

// decodeMeta leaves NextExpiry out: it is found in the expiry index.
func decodeMeta(value []byte) (meta, error) {
	var s StoredMeta
	if err := s.UnmarshalVT(value); err != nil {
		return meta{}, fmt.Errorf("the stored position is corrupt: %w", err)
	}
	if s.Layout != layoutVersion {
		return meta{}, fmt.Errorf("the state has layout %d and this release reads %d; use a newer onceward", s.Layout, layoutVersion)
	}
	return meta{
		Position:  machine.Position{Index: s.Index, Clock: clock.Time(s.Clock)},
		lastToken: api.Token(s.LastToken),
		sweptTo:   clock.Time(s.SweptTo),
	}, nil
}
