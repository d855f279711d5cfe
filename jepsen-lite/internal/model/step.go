package model

import (
	"slices"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// input is one item for the search to put in order: a send, or the end of the history.
type input struct {
	send *history.Send // nil for the end

	// If follows is not zero, the input whose bit equals it must be placed before this one.
	follows uint64
	bit     uint64

	// guess is true for an unanswered write whose note and result appear in no answer.
	guess bool
}

// bounds holds the constraints on one search of a group.
type bounds struct {
	// answerTimes are the store's times in the group's answers, sorted. Time never decreases, so
	// the answers must be placed in this order, and each unanswered write between two of them.
	answerTimes []history.Time

	guesses int // how many guesses may take effect
}

// step returns the states that may follow s if in is placed next, or none if it cannot be.
//
// An unanswered write may be placed only where it changes something, or else after the end of the
// history, where anything is legal. This saves the search from trying every subset of the writes
// that were lost or refused.
func (b bounds) step(s *state, in input) (next []*state) {
	switch {
	case s.ended:
		return []*state{s}
	case in.send == nil:
		return []*state{{position: position{ended: true}}}
	case s.placed&in.follows != in.follows, s.answers == len(b.answerTimes), in.guess && s.guesses == b.guesses:
		return nil
	}
	answer, nextNow := in.send.Answer, b.answerTimes[s.answers]
	if answer != nil && answer.Now != nextNow {
		return nil
	}
	first := move{state: s.clone(), op: &in.send.Op, when: span{s.now, int64(nextNow)}}
	if answer != nil {
		first.when = exactly(nextNow)
		first.answers++
	} else if in.guess {
		first.guesses++
	}
	first.placed |= in.bit
	first.own = first.target(first.op)

	for _, m := range first.cases() {
		outcome := m.decide()
		if answer == nil && m.changed || answer != nil && outcome == answer.Outcome && m.matches(answer) {
			m.now = m.when.low
			m.normalize()
			next = append(next, m.state)
		}
	}
	return next
}

// cases returns a copy of m for each possible combination of the relevant deadlines having passed
// or not. If all times are known exactly, there is only one.
func (m move) cases() []move {
	cases := []move{m}
	for i, r := range m.records {
		relevant := i == m.own || m.op.Step != "" && r.step == m.op.Step
		live, lapsed := func(m *move) bool { return m.assumeLive(i) }, func(m *move) bool { return m.assumeLapsed(i) }
		switch {
		case !relevant || r.state == api.StateAbsent || r.state == api.StateInDoubt:
		case m.when.high < r.deadline.low: // It is certainly live.
		case r.deadline.high <= m.when.low:
			cases = fork(cases, lapsed)
		default:
			cases = fork(cases, live, lapsed)
		}
	}
	if m.op.Kind == history.Seal && m.records[m.own].state == api.StateSealed {
		cases = fork(cases, (*move).assumeSealStands, (*move).assumeSealIsExtended)
	}
	return cases
}

// fork applies each assumption to each case, and returns the outcomes that are possible.
func fork(cases []move, assumptions ...func(*move) bool) (possible []move) {
	for _, base := range cases {
		for i, assume := range assumptions {
			m := base
			if i < len(assumptions)-1 { // The last may have the original.
				m.state = m.clone()
			}
			if assume(&m) {
				possible = append(possible, m)
			}
		}
	}
	return possible
}

func (m *move) assumeLive(i int) bool { return assumeAtMost(&m.when, &m.records[i].deadline, 1) }

func (m *move) assumeLapsed(i int) bool {
	r := &m.records[i]
	possible := assumeAtMost(&r.deadline, &m.when, 0)
	if r.open() {
		r.state = api.StateInDoubt
	} else {
		*r = r.absent()
	}
	return possible
}

func (m *move) assumeSealStands() bool {
	r := &m.records[m.own]
	m.sealStands = true
	return r.state == api.StateSealed && assumeAtMost(&m.when, &r.deadline, m.op.TTL.Microseconds())
}

func (m *move) assumeSealIsExtended() bool {
	r := &m.records[m.own]
	return r.state != api.StateSealed || assumeAtMost(&r.deadline, &m.when, 1-m.op.TTL.Microseconds())
}

// matches reports whether the record in the answer can be the one that the rules chose. If so, it
// narrows the model's ranges to the values in the answer.
func (m *move) matches(answer *history.Answer) bool {
	r, seen := m.shown, answer.Record
	if r.id != "" && r.key == "" && !m.learnMinted(seen.Key) {
		return false
	}
	deadline := max(seen.LeaseUntil, seen.ExpiresAt)
	want := history.Record{
		Namespace: m.op.Namespace, Key: r.key, State: r.state, Fingerprint: r.fingerprint, Step: r.step,
		Note: r.note, Redacted: r.redacted, Attempts: r.attempts, TTL: r.ttl,
		Token: seen.Token, CreatedAt: seen.CreatedAt, UpdatedAt: seen.UpdatedAt, // These are checked against their ranges below.
		InDoubtSince: seen.InDoubtSince, QuietSince: seen.QuietSince,
	}
	if r.open() {
		want.LeaseUntil = deadline
	} else {
		want.ExpiresAt = deadline
	}
	if answer.HasResult() {
		want.Result = r.result
	}
	return seen == want && (r.term == 0 || deadline == seen.UpdatedAt.Add(r.term)) &&
		r.created.pin(exactly(seen.CreatedAt)) && r.updated.pin(exactly(seen.UpdatedAt)) &&
		r.deadline.pin(exactly(deadline)) && m.learnToken(seen.Token) && r.learnDoubt(&seen)
}

// learnDoubt checks and records in_doubt_since and quiet_since. They may be derived from the
// record's other times, so those must be pinned first.
func (r *record) learnDoubt(seen *history.Record) bool {
	since, quiet := r.doubt()
	possible := since.pin(exactly(seen.InDoubtSince)) && quiet.pin(exactly(seen.QuietSince))
	if r.inDoubtSince != (span{}) {
		r.inDoubtSince = since
	}
	if r.quietSince != (span{}) {
		r.quietSince = quiet
	}
	return possible
}

// learnMinted records the key that the store minted, and reports whether it is a valid new one.
func (m *move) learnMinted(key string) bool {
	taken := slices.ContainsFunc(m.records, func(r record) bool { return r.key == key })
	m.shown.key = key
	return !taken && strings.HasPrefix(key, api.MintedPrefix)
}

// learnToken checks and records the token in an answer. If the operation was granted that token,
// every other record's must be lower.
func (m *move) learnToken(token api.Token) bool {
	if !m.shown.token.pin(exactly(token)) {
		return false
	}
	m.token = max(m.token, int64(token))
	for i := range m.records {
		r := &m.records[i]
		if m.granted && r != m.shown {
			r.token = r.token.atMost(int64(token) - 1)
		}
	}
	return true
}
