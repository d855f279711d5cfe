package rules

import (
	"crypto/sha256"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/clock"
)

// These rules say which events the history keeps, from [Version2] on.
//
// Nearly every key is claimed once and committed, and its record says all there is to say about that.
// Such a key costs no event. When something else happens to it, the events that the record implies are
// kept first, so that the whole story outlives the record.

// maxRepeats is how many renewals of a doubt, abandons, longer seals and fenced commits are kept for
// one grant. No limit refuses those, so a holder in a loop could otherwise fill the disk with them.
const maxRepeats = 32

// Keep says which events a namespace keeps.
type Keep struct {
	Ordinary bool
	Repeats  bool // those past maxRepeats
}

// Event is an [api.Event] as it is decided.
type Event struct {
	Name
	Time              clock.Time
	Op                api.EventOp
	State             api.State
	Token             api.Token
	Step, Actor, Note string
	Fingerprint       string
	Digest            []byte
	Redacted          bool
}

// Event returns the event that has left the record as it is.
func (r *Record) Event(op api.EventOp, at clock.Time, actor string) Event {
	e := Event{Name: r.Name, Time: at, Op: op, State: r.State, Token: r.Token, Step: r.Step, Fingerprint: r.Fingerprint, Actor: actor, Note: r.Note}
	if op == api.EventCommit || op == api.EventMark {
		if e.Redacted = r.Redacted; !r.Redacted {
			e.Digest = digestOf(r.Result)
		}
	}
	return e
}

func digestOf(result []byte) []byte {
	sum := sha256.Sum256(result)
	return sum[:]
}

var settledBy = map[api.State]api.EventOp{
	api.StateCommitted: api.EventCommit, api.StateReleased: api.EventRelease, api.StateSealed: api.EventSeal,
}

// Untold returns the events that the record implies, and that the history does not have. The record
// must come from [Record.At].
func (r *Record) Untold() (events []Event) {
	switch {
	case r.Told:
	case r.State == api.StateCommitted && r.Attempt != "":
		events = append(events, r.Event(api.EventMark, r.UpdatedAt, r.Actor))
	default:
		if r.Token != 0 {
			events = append(events, r.grantEvent())
		}
		if r.Settled() {
			events = append(events, r.Event(settledBy[r.State], r.UpdatedAt, r.Actor))
		}
	}
	if r.State == api.StateInDoubt && !r.DoubtTold && r.Repeats <= maxRepeats {
		events = append(events, r.Event(api.EventDoubt, r.Deadline, ""))
	}
	return events
}

func (r *Record) grantEvent() Event {
	e := r.Event(api.EventClaim, r.CreatedAt, r.Actor)
	e.State, e.Note = api.StatePending, orElse(r.ClaimNote, r.Note)
	if r.Attempts > 1 { // A token is the time of its grant, to within a millisecond.
		e.Time = min(clock.Time(r.Token), r.UpdatedAt)
	}
	if r.TakenOver {
		e.Op = api.EventTakeover
	}
	return e
}

// MarkTold records that the history now has all that [Record.Untold] would return.
func (r *Record) MarkTold() { r.Told, r.DoubtTold, r.ClaimNote = true, r.State == api.StateInDoubt, "" }

// Tell returns the events to keep for the decision, which was made on op and f, and notes in its record
// what has been told. A fenced commit gains the effect Write, because of that note. The event of an
// [api.Redact] is left to the caller.
func (d *Decision) Tell(op api.Op, actor string, f *Facts, keep Keep) []Event {
	if d.Effect == None {
		return d.tellFenced(op, actor, f.Now, keep)
	}
	before, r := &f.Record, &d.Record
	if before.State != api.StateAbsent && f.Now >= before.Deadline { // Otherwise this copy would be the same.
		before = new(before.At(f.Now))
	}
	if d.Effect == Grant || before.State == api.StateAbsent {
		r.Actor = actor
	}
	name, ordinary := classify(op, actor, before, f.Now)
	switch {
	case name == api.EventRedact:
		return nil
	case ordinary && !keep.Ordinary:
		if d.Effect != Grant && r.Note != before.Note {
			r.ClaimNote = orEmpty(before.Note)
		}
		return nil
	}
	events := before.Untold()
	r.MarkTold()
	if d.Effect != Grant && (r.Open() || r.State == before.State) && !r.Repeat(keep) {
		return events
	}
	return append(events, r.Event(name, f.Now, actor))
}

// classify names the event of an operation that has had an effect, and says whether the record alone
// can tell it.
func classify(op api.Op, actor string, before *Record, now clock.Time) (_ api.EventOp, ordinary bool) {
	switch op := op.(type) {
	case api.Claim:
		if op.Reconcile {
			return api.EventReconcile, false
		} else if op.Takeover != 0 {
			return api.EventTakeover, false
		}
		return api.EventClaim, !before.Told
	case api.Mark:
		return api.EventMark, !before.Told
	case api.Commit:
		return api.EventCommit, !before.Told && before.State == api.StatePending && before.Actor == actor
	case api.Renew:
		return api.EventRenew, before.State == api.StatePending
	case api.Release:
		// A claim that is withdrawn before or at the instant of its grant has let nobody run anything.
		unused := before.State == api.StateAbsent || before.State == api.StatePending && before.UpdatedAt == now
		return api.EventRelease, op.Attempt != "" && unused && !before.Told
	case api.Abandon:
		return api.EventAbandon, false
	case api.Seal:
		return api.EventSeal, false
	case api.Reopen:
		return api.EventReopen, false
	}
	return api.EventRedact, false
}

func (d *Decision) tellFenced(op api.Op, actor string, now clock.Time, keep Keep) []Event {
	r := &d.Record
	commit, ok := op.(api.Commit)
	if !ok || d.Outcome != api.Stale || r.State == api.StateAbsent || !keep.Repeats && r.Repeats >= maxRepeats {
		return nil
	}
	events, fenced := r.Untold(), r.Event(api.EventFenced, now, actor)
	fenced.Token, fenced.Note, fenced.Digest = commit.Token, orElse(commit.Note, ""), digestOf(commit.Result)
	r.MarkTold()
	r.Repeat(keep)
	d.Effect = Write
	return append(events, fenced)
}

// Repeat counts an event towards maxRepeats, and reports whether to keep it.
func (r *Record) Repeat(keep Keep) bool {
	if !keep.Repeats {
		r.Repeats = min(r.Repeats+1, maxRepeats+1)
	}
	return keep.Repeats || r.Repeats <= maxRepeats
}

// orEmpty is the inverse of [orElse].
func orEmpty(text string) string {
	if text == "" {
		return api.Empty
	}
	return text
}
