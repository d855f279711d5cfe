package rules

import (
	"cmp"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/clock"
)

// Name names a record, or a step, within a namespace.
type Name struct{ Namespace, Key string }

// Record is a record as it is stored. Time changes its state without a write,
// so read it through [Record.At]. One with only a name is absent.
type Record struct {
	Name
	State       api.State
	Fingerprint string
	Step        string
	Note        string
	Result      []byte
	Token       api.Token
	Attempts    int
	TTL         time.Duration
	CreatedAt   clock.Time
	UpdatedAt   clock.Time

	// Deadline is the end of the lease while open, and the expiry once settled.
	Deadline clock.Time

	// Attempt is the call that was last granted or withdrawn. It is never
	// shown: whoever knew it could be granted the key a second time.
	Attempt string

	// InDoubtSince and QuietSince are what a takeover has carried over, and otherwise
	// zero: they then follow from the fields above. See [Record.Doubt].
	InDoubtSince, QuietSince clock.Time

	TakenOver bool // the last grant was a takeover
	StepFreed bool // committed with free_step
}

// Absent returns the record of a key that has none.
func Absent(name Name) Record { return Record{Name: name, State: api.StateAbsent} }

// At returns the record as it stands at now.
func (r Record) At(now clock.Time) Record {
	switch {
	case now < r.Deadline:
	case r.Open():
		r.State = api.StateInDoubt
	default:
		return Absent(r.Name)
	}
	return r
}

// Open reports whether the record is pending or in doubt.
func (r Record) Open() bool { return r.State == api.StatePending || r.State == api.StateInDoubt }

// Settled reports whether the record is committed, released or sealed.
func (r Record) Settled() bool { return !r.Open() && r.State != api.StateAbsent }

// Doubt returns the InDoubtSince and the QuietSince of [api.Record].
func (r Record) Doubt() (since, quietSince clock.Time) {
	if r.State != api.StateInDoubt {
		return r.InDoubtSince, r.QuietSince
	}
	// A holder that abandons the key after its lease has ended was at work until then.
	return cmp.Or(r.InDoubtSince, r.Deadline), cmp.Or(r.QuietSince, max(r.Deadline, r.UpdatedAt))
}

func (r Record) claimable() bool { return r.State == api.StateAbsent || r.State == api.StateReleased }

func (r Record) heldBy(token api.Token) bool { return r.Open() && r.Token == token }

// HoldsStep reports whether the record bars other keys from its step, if it has one.
func (r Record) HoldsStep() bool {
	return r.Open() || r.State == api.StateCommitted && !r.StepFreed
}

func (r Record) leased(lease time.Duration, now clock.Time) Record {
	r.State, r.UpdatedAt, r.Deadline = api.StatePending, now, now.Add(lease)
	return r
}

func (r Record) settled(state api.State, note string, now clock.Time) Record {
	if r.State == api.StateAbsent {
		r.CreatedAt = now
	}
	r.State, r.UpdatedAt, r.Deadline = state, now, now.Add(r.TTL)
	r.Note = given(note, r.Note)
	r.InDoubtSince, r.QuietSince = 0, 0
	return r
}

// Public returns what callers see of the record, apart from its result.
func (r Record) Public() api.Record {
	public := api.Record{
		Namespace:   r.Namespace,
		Key:         r.Key,
		State:       r.State,
		Fingerprint: r.Fingerprint,
		Step:        r.Step,
		Token:       r.Token,
		Attempts:    r.Attempts,
		Note:        r.Note,
		TTL:         r.TTL,
		CreatedAt:   r.CreatedAt.UTC(),
		UpdatedAt:   r.UpdatedAt.UTC(),
	}
	if r.Open() {
		since, quietSince := r.Doubt()
		public.LeaseUntil, public.InDoubtSince, public.QuietSince = r.Deadline.UTC(), since.UTC(), quietSince.UTC()
	} else {
		public.ExpiresAt = r.Deadline.UTC()
	}
	return public
}

// given returns an optional text field, or otherwise if it was left out.
func given(field, otherwise string) string {
	switch field {
	case "":
		return otherwise
	case api.Empty:
		return ""
	}
	return field
}
