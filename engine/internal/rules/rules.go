// Package rules decides every operation of the store. [Decide] is a pure function from an
// operation, and the records that it names, to an outcome and a new record. It has no I/O, no clock
// and no randomness. docs/contract.md describes the same rules for users.
//
// Every replica runs these rules on every entry, and again when it replays its log. A change that
// decides a logged entry differently would make replicas diverge. Such a change needs a new
// [Version], and the old rule must stay for entries of the old one.
package rules

import (
	"bytes"
	"cmp"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/clock"
)

// withdrawnTTL is how long a withdrawal is remembered, so that it can refuse its claim if that
// arrives late.
const withdrawnTTL = 24 * time.Hour

// Facts are all that a decision may depend on, besides the operation.
type Facts struct {
	Record    Record // the record of the operation's key
	Step      Record // the record that was last granted under the operation's step
	Now       clock.Time
	LastToken api.Token
	Version   Version
	Actor     string // the one that the operation names, if any
}

// Effect is what a decision does to the store.
type Effect int

// The effects of a decision.
const (
	None  Effect = iota
	Write        // store the record
	Grant        // store the record, remember its new token, and point its step at it
)

// Decision is the outcome of an operation, and the record to answer with.
type Decision struct {
	Outcome api.Outcome
	Record  Record
	Effect  Effect
}

// Answer returns the decision as the caller sees it.
func (d *Decision) Answer(now clock.Time) api.Answer {
	answer := api.Answer{Outcome: d.Outcome, Record: d.Record.Public(), Now: now.UTC()}
	if d.Outcome == api.Replay || d.Outcome == api.OK || d.Outcome == api.Claimed {
		answer.Record.Result = d.Record.Result
	}
	return answer
}

// Creates reports whether the decision, made on f, gives an absent key a record.
func (d *Decision) Creates(f *Facts) bool {
	return d.Effect != None && f.Record.At(f.Now).State == api.StateAbsent
}

// StartsWork reports whether the decision, made on op, newly permits a caller to run the side
// effect. A mark does not, because its record is settled at once. Nor does a takeover with
// Reconcile, whose holder only asks what happened.
func (d *Decision) StartsWork(op api.Op) bool {
	claim, ok := op.(api.Claim)
	return ok && d.Effect == Grant && !claim.Reconcile
}

// Decide applies the rules to an operation, which package api has validated and given its defaults.
func Decide(op api.Op, f Facts) Decision {
	f.Record, f.Step = f.Record.At(f.Now), f.Step.At(f.Now)
	switch op := op.(type) {
	case api.Claim:
		return f.claim(op)
	case api.Mark:
		return f.mark(op)
	case api.Commit:
		return f.commit(op)
	case api.Lookup:
		return f.lookup(op)
	case api.Renew:
		return f.renew(op)
	case api.Abandon:
		return f.abandon(op)
	case api.Release:
		if op.Attempt != "" {
			return f.withdraw(op)
		}
		return f.release(op)
	case api.Seal:
		return f.seal(op)
	case api.Reopen:
		return f.reopen(op)
	case api.Redact:
		return f.redact()
	}
	panic("rules: not a prepared operation")
}

func (f Facts) claim(op api.Claim) Decision {
	r := f.Record
	var kept Record // A takeover inherits from this the fields that it leaves out.
	if op.Takeover != 0 {
		kept = r
	}
	fingerprint, step := orElse(op.Fingerprint, kept.Fingerprint), cmp.Or(op.Step, kept.Step)

	switch {
	case r.State == api.StateSealed:
		return f.answer(api.Sealed)
	case unknownMintedKey(op.Key, r):
		return f.answer(api.Expired)
	case r.claimable() && (op.Takeover != 0 || r.Attempt == op.Attempt):
		// There is nothing to take over, or this claim was withdrawn before it arrived.
		return f.answer(api.Stale)
	case r.claimable() && f.Step.HoldsStep():
		return Decision{Outcome: api.StepHeld, Record: f.Step}
	case r.claimable():
		// Granted below.
	case fingerprint != r.Fingerprint || step != r.Step:
		return f.answer(api.Mismatch)
	case r.State == api.StateCommitted:
		return f.answer(api.Replay)
	case r.State == api.StatePending && r.Attempt == op.Attempt:
		return f.answer(api.Claimed) // This is a resend, whose first reply was lost.
	case r.State == api.StatePending:
		return f.answer(api.InProgress)
	case r.Token != op.Takeover:
		return f.answer(api.InDoubt)
	}

	granted := Record{
		Name:        r.Name,
		Fingerprint: fingerprint,
		Step:        step,
		Note:        orElse(op.Note, kept.Note),
		TTL:         cmp.Or(op.TTL, kept.TTL),
		Attempt:     op.Attempt,
		TakenOver:   op.Takeover != 0,
		Attempts:    r.Attempts + 1,
		CreatedAt:   cmp.Or(r.CreatedAt, f.Now),
		// Following the clock keeps tokens rising even if the store is
		// restored from a backup that has forgotten the last one.
		Token: max(f.LastToken+1, api.Token(f.Now)),
	}
	if granted.TakenOver && f.Version >= Version2 {
		granted.InDoubtSince, granted.QuietSince = r.Doubt()
		if !op.Reconcile { // The new holder may run the effect, so the silence is over.
			granted.QuietSince = 0
		}
	}
	switch {
	case op.Reconcile: // The run in doubt is still the one whose trace matters.
		granted.Traceparent = r.Traceparent
	case f.Version >= Version2:
		granted.Traceparent = op.Traceparent
	}
	return Decision{api.Claimed, granted.leased(op.Lease, f.Now), Grant}
}

func (f Facts) mark(op api.Mark) Decision {
	d := f.claim(api.Claim{
		Key: op.Key, Fingerprint: op.Fingerprint, Step: op.Step,
		TTL: op.TTL, Attempt: op.Attempt, Note: op.Note, Traceparent: op.Traceparent,
	})
	switch {
	case d.Effect == Grant:
		d.Record = d.Record.settled(api.StateCommitted, "", f.Now)
		d.Record.Result = op.Result
	case d.Outcome == api.Replay && d.Record.Attempt == op.Attempt:
		d.Outcome = api.Claimed // This is a resend of the mark that made the record.
	case d.Outcome == api.Claimed:
		// A claim under the same attempt is running. A mark's "claimed"
		// promises a committed record, and this is not one.
		d.Outcome = api.InProgress
	}
	return d
}

func (f Facts) commit(op api.Commit) Decision {
	r := f.Record
	switch {
	case r.heldBy(op.Token):
		r.Result, r.StepFreed = op.Result, op.FreeStep
		// Forget the claim's attempt. A committed record that keeps one was made by a mark,
		// and tells a resend of that mark "claimed".
		r.Attempt = ""
		return write(r.settled(api.StateCommitted, op.Note, f.Now))
	case r.State != api.StateCommitted || r.Token != op.Token:
		return f.answer(api.Stale)
	case !bytes.Equal(r.Result, op.Result) && !r.Redacted:
		return f.answer(api.Mismatch)
	}
	return f.answer(api.OK)
}

func (f Facts) lookup(op api.Lookup) Decision {
	if op.Step == "" {
		return f.answer(api.OK)
	}
	r := f.Step
	if r.State == api.StateAbsent {
		r.Key, r.Step = "", op.Step
	}
	return Decision{Outcome: api.OK, Record: r}
}

func (f Facts) renew(op api.Renew) Decision {
	if !f.Record.heldBy(op.Token) {
		return f.answer(api.Stale)
	}
	return write(f.Record.leased(op.Lease, f.Now))
}

func (f Facts) abandon(op api.Abandon) Decision {
	r := f.Record
	if !r.heldBy(op.Token) {
		return f.answer(api.Stale)
	}
	r.State, r.UpdatedAt, r.Deadline = api.StateInDoubt, f.Now, min(r.Deadline, f.Now)
	r.Note = orElse(op.Note, r.Note)
	return write(r)
}

func (f Facts) release(op api.Release) Decision {
	r := f.Record
	switch {
	case r.heldBy(op.Token):
		return write(r.settled(api.StateReleased, op.Note, f.Now))
	case r.State == api.StateReleased && r.Token == op.Token:
		return f.answer(api.OK)
	}
	return f.answer(api.Stale)
}

// withdraw releases a claim by its attempt, for a caller that never got the reply. A takeover
// cannot be withdrawn: that its holder did nothing says nothing about the earlier run, which left
// the record in doubt.
func (f Facts) withdraw(op api.Release) Decision {
	r := f.Record
	switch {
	case r.State == api.StateAbsent && !unknownMintedKey(op.Key, r):
		r.Attempt, r.TTL = op.Attempt, withdrawnTTL
		return write(r.settled(api.StateReleased, op.Note, f.Now))
	case r.Attempt != op.Attempt:
		// The record belongs to another call.
	case r.Open() && !r.TakenOver:
		return write(r.settled(api.StateReleased, op.Note, f.Now))
	case r.State == api.StateReleased:
		return f.answer(api.OK)
	}
	return f.answer(api.Stale)
}

func (f Facts) seal(op api.Seal) Decision {
	r := f.Record
	switch {
	case unknownMintedKey(op.Key, r):
		return f.answer(api.Expired)
	case r.State == api.StateCommitted:
		return f.answer(api.Replay)
	case r.State == api.StatePending && r.Token != op.Token:
		return f.answer(api.InProgress)
	case r.State == api.StateInDoubt && r.Token != op.Token:
		return f.answer(api.InDoubt)
	case r.State == api.StateSealed && r.Deadline >= f.Now.Add(op.TTL):
		return f.answer(api.OK)
	case r.State == api.StateReleased:
		r.Token, r.Traceparent = 0, "" // The last holder released the key, so the seal is not under its grant.
	}
	r.TTL, r.Attempt = op.TTL, ""
	return write(r.settled(api.StateSealed, op.Note, f.Now))
}

func (f Facts) reopen(op api.Reopen) Decision {
	r := f.Record
	switch {
	case !r.Settled() || r.Token != op.Token:
		return f.answer(api.Stale)
	case r.State == api.StateReleased:
		return f.answer(api.OK)
	}
	r.Result, r.StepFreed, r.Redacted, r.Traceparent = nil, false, false, ""
	return write(r.settled(api.StateReleased, op.Note, f.Now))
}

func (f Facts) redact() Decision {
	r := f.Record
	committed := r.State == api.StateCommitted
	if r.Note == "" && r.ClaimNote == "" && r.Redacted == committed {
		return f.answer(api.OK)
	}
	r.Note, r.ClaimNote, r.Result, r.Redacted = "", "", nil, committed
	return write(r)
}

// answer returns a decision that changes nothing.
func (f Facts) answer(outcome api.Outcome) Decision {
	return Decision{Outcome: outcome, Record: f.Record}
}

func write(r Record) Decision { return Decision{api.OK, r, Write} }
