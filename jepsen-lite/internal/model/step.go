package model

import (
	"slices"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// input is what the search places: a send, or the end of the history.
type input struct {
	send *history.Send // nil for the end

	// The input with this as its bit, if any, must be placed first.
	follows uint64
	bit     uint64

	// guess marks an unanswered write of which no answer shows a trace.
	guess bool
}

// bounds are what one search of a group keeps to.
type bounds struct {
	// nows are the times of its answers, in order. Time never falls, so they are
	// placed in that order, and any other write comes between two of them.
	nows []history.Time

	guesses int // the most that may take effect
}

// step returns the states that may follow s, if in is placed next.
//
// An unanswered write is placed only where it changes something. If it never
// does, it goes after the end, where anything may. That spares the search every
// subset of the writes that were lost or refused.
func (b bounds) step(s *state, in input) (next []*state) {
	switch {
	case s.ended:
		return []*state{s}
	case in.send == nil:
		return []*state{{position: position{ended: true}}}
	case s.placed&in.follows != in.follows, s.answers == len(b.nows), in.guess && s.guesses == b.guesses:
		return nil
	}
	answer, nextNow := in.send.Answer, b.nows[s.answers]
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

	for _, m := range first.worlds() {
		outcome := m.decide()
		if answer == nil && m.changed || answer != nil && outcome == answer.Outcome && m.shows(answer) {
			m.now = m.when.low
			m.tidy()
			next = append(next, m.state)
		}
	}
	return next
}

// worlds returns a move for each way that the deadlines which bear on the
// operation can lie. With exact times there is one.
func (m move) worlds() []move {
	worlds := []move{m}
	for i, r := range m.records {
		bears := i == m.own || m.op.Step != "" && r.step == m.op.Step
		if bears && r.state != api.StateAbsent && r.state != api.StateInDoubt {
			worlds = fork(worlds, func(m *move) bool { return m.assumeLive(i) }, func(m *move) bool { return m.assumeLapsed(i) })
		}
	}
	if m.op.Kind == history.Seal && m.records[m.own].state == api.StateSealed {
		worlds = fork(worlds, (*move).assumeSealStands, (*move).assumeSealIsExtended)
	}
	return worlds
}

// fork tries each assumption on each world, and keeps those that can hold.
func fork(worlds []move, assumptions ...func(*move) bool) (possible []move) {
	for _, world := range worlds {
		for _, assume := range assumptions {
			m := world
			m.state = m.clone()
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

// shows reports whether the answer's record can be the one that the rules chose,
// and learns from it what was not known.
func (m *move) shows(answer *history.Answer) bool {
	r, seen := m.shown, answer.Record
	if r.id != "" && r.key == "" && !m.learnMinted(seen.Key) {
		return false
	}
	deadline := max(seen.LeaseUntil, seen.ExpiresAt)
	want := history.Record{
		Namespace: m.op.Namespace, Key: r.key, State: r.state, Fingerprint: r.fingerprint, Step: r.step,
		Note: r.note, Attempts: r.attempts, TTL: r.ttl,
		Token: seen.Token, CreatedAt: seen.CreatedAt, UpdatedAt: seen.UpdatedAt, // pinned below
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

// learnDoubt comes after the record's other times are pinned, since these may follow from them.
func (r *record) learnDoubt(seen *history.Record) bool {
	since, quiet := r.doubt()
	possible := since.pin(exactly(seen.InDoubtSince)) && quiet.pin(exactly(seen.QuietSince))
	if r.doubted != (span{}) {
		r.doubted = since
	}
	if r.quiet != (span{}) {
		r.quiet = quiet
	}
	return possible
}

func (m *move) learnMinted(key string) bool {
	taken := slices.ContainsFunc(m.records, func(r record) bool { return r.key == key })
	m.shown.key = key
	return !taken && strings.HasPrefix(key, api.MintedPrefix)
}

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
