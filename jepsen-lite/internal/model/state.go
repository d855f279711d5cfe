package model

import (
	"cmp"
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// record is the model's view of one key. A deadline that has passed changes its state only when an
// operation next looks at it.
type record struct {
	id  string // the key, or for a minted key the step and attempt that produced it
	key string // empty for a minted key that no answer has shown yet

	state                           api.State
	fingerprint, step, note, result string
	attempts                        int
	ttl                             time.Duration
	token, created, updated         span

	// deadline is when an open record's lease ends, or when a settled record expires. It equals
	// updated plus term, except after an abandon, when term is zero and it may be earlier.
	deadline span
	term     time.Duration

	// A takeover inherits these from the record that it took over. The first is when the doubt
	// began. Only a reconciler has the second, which is when the last holder that may have run the
	// effect went silent.
	inDoubtSince, quietSince span

	attempt   string // the attempt last granted or withdrawn; a commit or a seal clears it
	takenOver bool   // that attempt was a takeover
	freed     bool   // the commit freed the step
	redacted  bool   // the committed result has been erased
	latest    bool   // this is the latest grant under its step
}

func (r *record) open() bool { return r.state == api.StatePending || r.state == api.StateInDoubt }

func (r *record) heldBy(token api.Token) bool { return r.open() && r.token == exactly(token) }

// doubt returns the in_doubt_since and the quiet_since of the record. A holder falls
// silent when its lease ends, or when it abandons the key if that is later.
func (r *record) doubt() (since, quiet span) {
	if r.state != api.StateInDoubt {
		return r.inDoubtSince, r.quietSince
	}
	return cmp.Or(r.inDoubtSince, r.deadline), cmp.Or(r.quietSince, later(r.deadline, r.updated))
}

func (r *record) absent() record { return record{id: r.id, key: r.key, state: api.StateAbsent} }

// state is the state of one group between two operations. Porcupine keeps the states that it has
// visited, so one must not change after [bounds.step] has returned it.
type state struct {
	records []record // sorted by id
	position
}

// position is the part of a state that is not in its records.
type position struct {
	now   int64 // the store's time is at least this
	token int64 // the store's latest token is at least this

	// These describe the operations that have been placed in the order so far.
	answers, guesses int
	placed           uint64 // the union of their input.bit values
	ended            bool   // the end of the history is among them
}

func (s *state) clone() *state {
	next := *s
	next.records = append(make([]record, 0, len(s.records)+1), s.records...)
	return &next
}

func (s *state) equal(other *state) bool {
	return s.position == other.position && slices.Equal(s.records, other.records)
}

var hashSeed = maphash.MakeSeed()

func (s *state) hash() uint64 {
	sum := maphash.Comparable(hashSeed, s.position)
	for _, r := range s.records {
		sum ^= maphash.Comparable(hashSeed, r)
	}
	return sum
}

// target returns the index of the record that op names, and first adds an absent one if there is
// none.
func (s *state) target(op *history.Op) int {
	wanted := record{id: op.Key, key: op.Key, state: api.StateAbsent}
	if op.Key == "" {
		wanted.id = "\x00" + op.Step + "\x00" + op.Attempt
	}
	i := slices.IndexFunc(s.records, func(r record) bool { return r.id == wanted.id || op.Key != "" && r.key == op.Key })
	if i < 0 {
		i, s.records = len(s.records), append(s.records, wanted)
	}
	return i
}

// normalize gives equivalent states the same form, so that the search recognises them as equal. It
// drops absent records, except those that remember which key was minted for an attempt.
func (s *state) normalize() {
	s.records = slices.DeleteFunc(s.records, func(r record) bool {
		return r.state == api.StateAbsent && (r.key == "" || r.key == r.id)
	})
	slices.SortFunc(s.records, func(a, b record) int { return strings.Compare(a.id, b.id) })
}
