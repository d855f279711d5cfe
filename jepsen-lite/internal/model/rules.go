package model

import (
	"cmp"
	"strings"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

const withdrawalTTL = 24 * time.Hour

// move is one operation being applied to a private copy of the state. Before the rules run,
// [move.cases] has decided which of the relevant deadlines have passed.
type move struct {
	*state
	op   *history.Op
	when span // the store's time of the operation

	own        int  // the index of the record that op names
	sealStands bool // op is a seal, and the record is already sealed for at least as long

	// The rules set these.
	shown   *record // the record that the answer must show
	changed bool
	granted bool
}

// decide applies the operation to the state, and returns the outcome that the contract requires.
func (m *move) decide() api.Outcome {
	r := &m.records[m.own]
	m.shown = r
	switch m.op.Kind {
	case history.Claim, history.Mark:
		return m.claim(r)
	case history.Lookup:
		return m.lookup()
	case history.Withdraw:
		return m.withdraw(r)
	case history.Seal:
		return m.seal(r)
	case history.Reopen:
		return m.reopen(r)
	case history.Redact:
		committed := r.state == api.StateCommitted
		m.changed = r.note != "" || committed && !r.redacted
		r.note, r.result, r.redacted = "", "", committed
		return api.OK
	}
	if r.heldBy(m.op.Token) {
		m.applyAsHolder(r)
		return api.OK
	}
	repeat := r.token == exactly(m.op.Token)
	switch {
	case repeat && m.op.Kind == history.Release && r.state == api.StateReleased:
		return api.OK
	case !repeat || m.op.Kind != history.Commit || r.state != api.StateCommitted:
		return api.Stale
	case r.result != m.op.Result && !r.redacted:
		return api.Mismatch
	}
	return api.OK
}

// applyAsHolder applies a commit, release, renewal or abandon that has the open record's token.
func (m *move) applyAsHolder(r *record) {
	switch m.op.Kind {
	case history.Commit:
		r.result, r.freed, r.attempt = m.op.Result, m.op.FreeStep, ""
		m.enter(r, api.StateCommitted, r.ttl)
	case history.Release:
		m.enter(r, api.StateReleased, r.ttl)
	case history.Renew:
		m.enter(r, api.StatePending, m.op.Lease)
	case history.Abandon:
		lapsed, leaseEnd := r.state == api.StateInDoubt, r.deadline
		m.enter(r, api.StateInDoubt, 0)
		if lapsed {
			r.deadline = leaseEnd
		}
	}
}

func (m *move) claim(r *record) api.Outcome {
	op, takeover := *m.op, m.op.Token != 0
	if takeover {
		op.Fingerprint, op.Step = cmp.Or(op.Fingerprint, r.fingerprint), cmp.Or(op.Step, r.step)
		op.TTL, op.Note = cmp.Or(op.TTL, r.ttl), cmp.Or(op.Note, r.note)
	}
	resent := r.attempt == op.Attempt

	switch r.state {
	case api.StateSealed:
		return api.Sealed
	case api.StateAbsent, api.StateReleased:
		if m.unknownMinted(r) {
			return api.Expired
		}
		if takeover || resent {
			return api.Stale
		}
		if holder := m.stepHolder(); holder != nil {
			m.shown = holder
			return api.StepHeld
		}
		return m.grant(r, op)
	}
	switch {
	case op.Fingerprint != r.fingerprint || op.Step != r.step:
		return api.Mismatch
	case r.state == api.StateCommitted && resent && op.Kind == history.Mark,
		r.state == api.StatePending && resent && op.Kind == history.Claim:
		return api.Claimed
	case r.state == api.StateCommitted:
		return api.Replay
	case r.state == api.StatePending:
		return api.InProgress
	case r.heldBy(op.Token):
		return m.grant(r, op)
	}
	return api.InDoubt
}

func (m *move) grant(r *record, op history.Op) api.Outcome {
	for i := range m.records {
		if other := &m.records[i]; other.step == op.Step {
			other.latest = false
		}
	}
	m.token++
	m.granted = true
	inDoubtSince, quiet := r.doubt() // Both are zero unless this is a takeover.
	if !op.Reconcile {
		quiet = span{}
	}
	*r = record{
		id: r.id, key: r.key, created: r.created, attempts: r.attempts + 1, token: atLeast(m.token),
		fingerprint: op.Fingerprint, step: op.Step, note: op.Note, ttl: op.TTL, result: op.Result,
		attempt: op.Attempt, takenOver: op.Token != 0, latest: op.Step != "", inDoubtSince: inDoubtSince, quietSince: quiet,
	}
	if op.Kind == history.Mark {
		m.enter(r, api.StateCommitted, r.ttl)
	} else {
		m.enter(r, api.StatePending, op.Lease)
	}
	return api.Claimed
}

// stepHolder returns the record that holds the operation's step, or nil. It scans every record, so
// that it does not share the engine's reliance on an index.
func (m *move) stepHolder() *record {
	for i := range m.records {
		r := &m.records[i]
		if m.op.Step != "" && r.step == m.op.Step && (r.open() || r.state == api.StateCommitted && !r.freed) {
			return r
		}
	}
	return nil
}

func (m *move) lookup() api.Outcome {
	if m.op.Step == "" {
		return api.OK
	}
	m.shown = &record{state: api.StateAbsent, step: m.op.Step}
	for i := range m.records {
		if r := &m.records[i]; r.step == m.op.Step && r.latest {
			m.shown = r
		}
	}
	return api.OK
}

func (m *move) withdraw(r *record) api.Outcome {
	if r.state == api.StateAbsent && !m.unknownMinted(r) {
		r.attempt, r.ttl = m.op.Attempt, withdrawalTTL
		m.enter(r, api.StateReleased, r.ttl)
	}
	if r.attempt != m.op.Attempt {
		return api.Stale
	}
	if r.open() && !r.takenOver {
		m.enter(r, api.StateReleased, r.ttl)
	}
	if r.state != api.StateReleased {
		return api.Stale
	}
	return api.OK
}

func (m *move) seal(r *record) api.Outcome {
	switch r.state {
	case api.StateCommitted:
		return api.Replay
	case api.StatePending:
		if !r.heldBy(m.op.Token) {
			return api.InProgress
		}
	case api.StateInDoubt:
		if !r.heldBy(m.op.Token) {
			return api.InDoubt
		}
	case api.StateAbsent:
		if m.unknownMinted(r) {
			return api.Expired
		}
	case api.StateReleased:
		r.token = span{}
	}
	if !m.sealStands {
		r.ttl, r.attempt = m.op.TTL, ""
		m.enter(r, api.StateSealed, r.ttl)
	}
	return api.OK
}

func (m *move) reopen(r *record) api.Outcome {
	if r.open() || r.state == api.StateAbsent || r.token != exactly(m.op.Token) {
		return api.Stale
	}
	if r.state != api.StateReleased {
		r.result, r.freed, r.redacted = "", false, false
		m.enter(r, api.StateReleased, r.ttl)
	}
	return api.OK
}

// unknownMinted reports whether the operation names a minted key that has no record. Only the store
// may create such a key, so the operation must not.
func (m *move) unknownMinted(r *record) bool {
	return r.state == api.StateAbsent && strings.HasPrefix(m.op.Key, api.MintedPrefix)
}

// enter puts the record in a state whose lease or TTL is term.
func (m *move) enter(r *record, state api.State, term time.Duration) {
	m.changed = true
	r.state, r.note = state, cmp.Or(m.op.Note, r.note)
	r.created, r.updated = cmp.Or(r.created, m.when), m.when
	r.term, r.deadline = term, m.when.plus(term)
	if !r.open() {
		r.inDoubtSince, r.quietSince = span{}, span{}
	}
}
