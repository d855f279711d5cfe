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

// record is one key as the model has it. Its state is as of the last operation
// that looked at it.
type record struct {
	id  string // the key; or for a minted one, the step and attempt that mint it
	key string // empty while no answer has shown what was minted

	state                           api.State
	fingerprint, step, note, result string
	attempts                        int
	ttl                             time.Duration
	token, created, updated         span

	// deadline ends the lease of an open record, and the life of a settled one.
	// It is term after updated; if term is zero, at or before it.
	deadline span
	term     time.Duration

	// What a takeover has inherited, if anything: when the doubt began, and for a
	// reconciler, when the last holder before it that may have run fell silent.
	doubted, quiet span

	attempt   string // that was last granted or withdrawn, unless it then committed or was sealed
	takenOver bool   // by that attempt
	freed     bool   // its step
	latest    bool   // no key has been granted its step since
}

func (r *record) open() bool { return r.state == api.StatePending || r.state == api.StateInDoubt }

func (r *record) heldBy(token api.Token) bool { return r.open() && r.token == exactly(token) }

// doubt returns the in_doubt_since and the quiet_since of the record. A holder falls
// silent when its lease ends, or when it abandons the key if that is later.
func (r *record) doubt() (since, quiet span) {
	if r.state != api.StateInDoubt {
		return r.doubted, r.quiet
	}
	return cmp.Or(r.doubted, r.deadline), cmp.Or(r.quiet, later(r.deadline, r.updated))
}

func (r *record) absent() record { return record{id: r.id, key: r.key, state: api.StateAbsent} }

// state is a group of keys and steps, between two operations. Once a step of the
// search has returned it, it never changes.
type state struct {
	records []record // by id
	position
}

type position struct {
	now   int64 // the store's clock has reached this
	token int64 // and its tokens this

	// Of the operations so far.
	answers, guesses int
	placed           uint64 // has the bit of each that another must follow
	ended            bool   // the end is among them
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

// target returns the index of the record that op names, which it adds if need be.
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

// tidy gives equal states one form. An absent record is kept only for the name
// that it was minted under.
func (s *state) tidy() {
	s.records = slices.DeleteFunc(s.records, func(r record) bool {
		return r.state == api.StateAbsent && (r.key == "" || r.key == r.id)
	})
	slices.SortFunc(s.records, func(a, b record) int { return strings.Compare(a.id, b.id) })
}
