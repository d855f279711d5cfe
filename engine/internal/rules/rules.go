// Package rules decides operations. It is a pure function from an operation
// and the records that it names to an outcome and a new record: no I/O, no
// clock, no randomness.
//
// Every replica runs these rules on every entry, and again on replay. A change
// that decides a logged entry differently makes replicas diverge, so it needs
// a new [Version], with the old rule kept for the old one.
package rules

import (
	"bytes"
	"cmp"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/clock"
)

// withdrawnTTL is how long a withdrawal bars a claim that has not arrived.
const withdrawnTTL = 24 * time.Hour

// Facts are all that a decision may depend on, besides the operation.
type Facts struct {
	Record    Record // stored under the target's key
	Step      Record // last granted under the target's step
	Now       clock.Time
	LastToken api.Token
	Version   Version
}

// Effect is what a decision does to the store.
type Effect int

// The effects of a decision.
const (
	None  Effect = iota
	Write        // store the record
	Grant        // store the record, whose token is new and which is now its step's last
)

// Decision is the outcome of an operation, and the record to answer with.
type Decision struct {
	Outcome api.Outcome
	Record  Record
	Effect  Effect
}

// Answer returns the decision as the caller sees it.
func (d Decision) Answer(now clock.Time) api.Answer {
	answer := api.Answer{Outcome: d.Outcome, Record: d.Record.Public(), Now: now.UTC()}
	if d.Outcome == api.Replay || d.Outcome == api.OK || d.Outcome == api.Claimed {
		answer.Record.Result = d.Record.Result
	}
	return answer
}

// Creates reports whether the decision, made on f, gives an absent key a record.
func (d Decision) Creates(f Facts) bool {
	return d.Effect != None && f.Record.At(f.Now).State == api.StateAbsent
}

// StartsWork reports whether the decision, made on op, is a new grant to run the effect.
// A mark's grant is settled as it is made, and a reconciler's is only to ask.
func (d Decision) StartsWork(op api.Op) bool {
	claim, ok := op.(api.Claim)
	return ok && d.Effect == Grant && !claim.Reconcile
}

// Decide applies the rules to a prepared operation.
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
	}
	panic("rules: not a prepared operation")
}

func (f Facts) claim(op api.Claim) Decision {
	r := f.Record
	var kept Record // supplies what the claim leaves out
	if op.Takeover != 0 {
		kept = r
	}
	fingerprint, step := given(op.Fingerprint, kept.Fingerprint), cmp.Or(op.Step, kept.Step)

	switch {
	case r.State == api.StateSealed:
		return f.answer(api.Sealed)
	case forgotten(op.Key, r):
		return f.answer(api.Expired)
	case r.claimable() && (op.Takeover != 0 || r.Attempt == op.Attempt):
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
		return f.answer(api.Claimed)
	case r.State == api.StatePending:
		return f.answer(api.InProgress)
	case r.Token != op.Takeover:
		return f.answer(api.InDoubt)
	}

	granted := Record{
		Name:        r.Name,
		Fingerprint: fingerprint,
		Step:        step,
		Note:        given(op.Note, kept.Note),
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
		if !op.Reconcile { // the new holder may cause the effect too
			granted.QuietSince = 0
		}
	}
	return Decision{api.Claimed, granted.leased(op.Lease, f.Now), Grant}
}

func (f Facts) mark(op api.Mark) Decision {
	d := f.claim(api.Claim{
		Key: op.Key, Fingerprint: op.Fingerprint, Step: op.Step,
		TTL: op.TTL, Attempt: op.Attempt, Note: op.Note,
	})
	switch {
	case d.Effect == Grant:
		d.Record = d.Record.settled(api.StateCommitted, "", f.Now)
		d.Record.Result = op.Result
	case d.Outcome == api.Replay && d.Record.Attempt == op.Attempt:
		d.Outcome = api.Claimed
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
		r.Attempt = "" // the claim's; only a mark's is granted again once committed
		return write(r.settled(api.StateCommitted, op.Note, f.Now))
	case r.State != api.StateCommitted || r.Token != op.Token:
		return f.answer(api.Stale)
	case !bytes.Equal(r.Result, op.Result):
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
	r.Note = given(op.Note, r.Note)
	return write(r)
}

func (f Facts) release(op api.Release) Decision {
	switch r := f.Record; {
	case r.heldBy(op.Token):
		return write(r.settled(api.StateReleased, op.Note, f.Now))
	case r.State == api.StateReleased && r.Token == op.Token:
		return f.answer(api.OK)
	}
	return f.answer(api.Stale)
}

// withdraw releases by attempt. A takeover cannot be withdrawn: that it was
// never acted on says nothing of the run that left the record in doubt.
func (f Facts) withdraw(op api.Release) Decision {
	switch r := f.Record; {
	case r.State == api.StateAbsent && !forgotten(op.Key, r):
		r.Attempt, r.TTL = op.Attempt, withdrawnTTL
		return write(r.settled(api.StateReleased, op.Note, f.Now))
	case r.Attempt != op.Attempt:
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
	case forgotten(op.Key, r):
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
		r.Token = 0 // its holder gave it up, and has no part in the seal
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
	r.Result, r.StepFreed = nil, false
	return write(r.settled(api.StateReleased, op.Note, f.Now))
}

// answer leaves the record as it is.
func (f Facts) answer(outcome api.Outcome) Decision {
	return Decision{Outcome: outcome, Record: f.Record}
}

func write(r Record) Decision { return Decision{api.OK, r, Write} }
