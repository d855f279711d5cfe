package rules

import (
	"cmp"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/clock"
)

// Name names a record, or a step, within a namespace.
type Name struct{ Namespace, Key string }

// Record is a record as it is stored. The passing of time changes its state without a write, so
// look at it through [Record.At].
type Record struct {
	Name
	State       api.State
	Fingerprint string
	Step        string
	Note        string
	Result      []byte
	Token       api.Token
	Attempts    int // how many times the key has been granted
	TTL         time.Duration
	CreatedAt   clock.Time
	UpdatedAt   clock.Time

	// Deadline is the end of the lease while the record is open, and its expiry once it is settled.
	Deadline clock.Time

	// Attempt identifies the call that was last granted or withdrawn. It is never shown, because
	// anybody who knew it could be granted the key a second time.
	Attempt string

	// InDoubtSince and QuietSince are set only by a takeover, which carries them over from the
	// record in doubt. Otherwise they are zero, and [Record.Doubt] derives them.
	InDoubtSince, QuietSince clock.Time

	Traceparent string // of the last grant that may have caused the effect

	TakenOver bool // the last grant was a takeover
	StepFreed bool // committed with free_step
	Redacted  bool // committed, and its result has been erased

	// The rest is for the history; see history.go.
	Told      bool   // the history has the last grant, and all that has followed it
	DoubtTold bool   // it also has that the last lease has ended
	Repeats   int32  // counts towards maxRepeats
	Actor     string // of the last grant
	ClaimNote string // unless Told, the claim's note if another has replaced it; may be [api.Empty]
}

// Absent returns the record of a key that has none.
func Absent(name Name) Record { return Record{Name: name, State: api.StateAbsent} }

// At returns the record as it stands at now. Past its deadline, an open record is in doubt, and a
// settled one is absent.
func (r Record) At(now clock.Time) Record {
	if now < r.Deadline {
		return r
	}
	if !r.Open() {
		return Absent(r.Name)
	}
	r.State = api.StateInDoubt
	return r
}

// Open reports whether the record is pending or in doubt.
func (r *Record) Open() bool { return r.State == api.StatePending || r.State == api.StateInDoubt }

// Settled reports whether the record is committed, released or sealed.
func (r *Record) Settled() bool { return !r.Open() && r.State != api.StateAbsent }

// Doubt returns when the record fell into doubt, and since when no holder can have been running the
// effect. These are the InDoubtSince and QuietSince of [api.Record].
func (r *Record) Doubt() (since, quietSince clock.Time) {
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
	r.Note = orElse(note, r.Note)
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
		Redacted:    r.Redacted,
		Traceparent: r.Traceparent,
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

// orElse resolves an optional text field of an operation. A field that was left out gives
// otherwise, and [api.Empty] gives the empty string.
func orElse(field, otherwise string) string {
	switch field {
	case "":
		return otherwise
	case api.Empty:
		return ""
	}
	return field
}
