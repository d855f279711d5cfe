package state

import (
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/base/traceparent"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/internal/proto/wire"
)

// states maps each stored state to the contract's. In doubt is not stored, because it follows
// from the deadline.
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
		Traceparent: traceparent.Pack(r.Traceparent),

		InDoubtSince: int64(r.InDoubtSince),
		QuietSince:   int64(r.QuietSince),

		Actor: r.Actor, ClaimNote: wire.ToOptional(r.ClaimNote), Told: r.Told, DoubtTold: r.DoubtTold, Repeats: r.Repeats, Redacted: r.Redacted,
	}
}

func decodeRecord(name rules.Name, value []byte) (rules.Record, error) {
	var s StoredRecord
	return s.decode(name, value)
}

// decode overwrites s, and reuses the memory of its result for the record's.
func (s *StoredRecord) decode(name rules.Name, value []byte) (rules.Record, error) {
	*s = StoredRecord{Result: s.Result[:0]}
	if err := s.UnmarshalVT(value); err != nil {
		return rules.Record{}, fmt.Errorf("a stored record is corrupt: %w", err)
	}
	if s.State <= StoredRecord_STATE_UNSPECIFIED || int(s.State) >= len(states) {
		return rules.Record{}, fmt.Errorf("a stored record has the unknown state %d", s.State)
	}
	if n := len(s.Traceparent); n != 0 && n != traceparent.Size {
		return rules.Record{}, fmt.Errorf("a stored record has a traceparent of %d bytes", n)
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
		Traceparent: traceparent.Unpack(s.Traceparent),

		InDoubtSince: clock.Time(s.InDoubtSince),
		QuietSince:   clock.Time(s.QuietSince),

		Actor: s.Actor, ClaimNote: wire.FromOptional(s.ClaimNote), Told: s.Told, DoubtTold: s.DoubtTold, Repeats: s.Repeats, Redacted: s.Redacted,
	}, nil
}

const recordOverhead = 128

// footprint estimates the bytes that a record takes, in memory or on disk. The totals of a namespace
// are sums of it, so it can change only with the version of the rules. It leaves out the traceparent, so
// that tracing a call cannot take it over a limit.
func footprint(r *rules.Record) int {
	return recordOverhead + 2*(len(r.Namespace)+len(r.Key)+len(r.Step)) + len(r.Fingerprint) + len(r.Note) + len(r.Attempt) +
		len(r.Result) + len(r.Actor) + len(r.ClaimNote)
}
