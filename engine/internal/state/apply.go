package state

import (
	"cmp"
	"errors"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
)

// Apply executes an entry atomically, and returns the results of each of its batches. An entry at
// or below the applied index is skipped, and has no results.
//
// The machine may keep the entry's operations, and the results share its memory, so the caller must
// change neither. Calls of Apply and Restore must not overlap.
func (m *Machine) Apply(entry Entry) (results [][]api.Result, err error) {
	m.applying.Begin()
	defer m.applying.End()
	err = m.change(func() error {
		if entry.Index <= m.buffer.Index {
			return nil
		}
		if !entry.Unawaited {
			results = resultsFor(entry.Batches)
		}
		return m.apply(&entry, results)
	})
	return results, err
}

func (m *Machine) apply(entry *Entry, results [][]api.Result) error {
	found, err := m.prepare(entry)
	if err != nil {
		return err
	}
	if m.cfg.Sync {
		err = m.journal(entry, func() error { return m.execute(entry, found, results) })
	} else {
		err = m.execute(entry, found, results)
	}
	if err != nil {
		return err
	}
	m.buffer.updateWatched()
	m.publish()
	if m.buffer.filter.full() {
		signal(m.filterFull)
	}
	if m.buffer.ScrubIndex == entry.Index {
		signal(m.scrubOrdered)
	}
	if entry.NoSpace {
		m.reclaimer.wakeIfWorthwhile()
	}
	m.sendScout(found)
	if m.buffer.worthWriting() {
		if err := m.startWrite(); err != nil {
			return err
		}
	}
	return m.pinForScans()
}

// prepare hands the buffer to Pebble if the entry needs that, and returns what the entry is to sweep.
// Call it before the entry is applied or journaled, because Pebble takes only whole entries.
func (m *Machine) prepare(entry *Entry) (*stretch, error) {
	if m.buffer.mustCount(entry) || entry.readsHistory() {
		if err := m.write(); err != nil {
			return nil, err
		}
	}
	return m.findExpired(entry)
}

// execute applies an entry to the buffer. It fills in results, unless that is nil.
func (m *Machine) execute(entry *Entry, found *stretch, results [][]api.Result) (err error) {
	b := m.buffer
	b.stored, err = newReader(m.db.DB)
	b.stored.progress = &m.applying
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.stored.close()) }()

	b.beginEntry(entry)
	if b.mustCount(entry) {
		if err := b.countAll(); err != nil {
			return err
		}
	}
	if err := b.sweep(found); err != nil {
		return err
	}
	for _, task := range entry.Tasks {
		if err := b.do(task, entry.Actor); err != nil {
			return err
		}
	}
	defer b.countUnused(entry, b.bytes)
	var discarded api.Result
	for i, ops := range entry.Batches {
		budget := budgetFor(ops)
		for j := range ops {
			if err := b.fetchAhead(ops[j:], entry.Batches[i+1:]); err != nil {
				return err
			}
			result := &discarded
			if results != nil {
				result = &results[i][j]
			}
			if err := b.execute(ops[j:], entry, &budget, result); err != nil {
				return err
			}
		}
	}
	return nil
}

// execute applies the first of ops to each record that it reaches.
func (b *buffer) execute(ops []api.Op, entry *Entry, budget *answerBudget, result *api.Result) error {
	if op, redacts := ops[0].(api.Redact); redacts && b.moves.of(op.Namespace).here() {
		if all, err := b.redactKin(op, entry); !all {
			*result = api.Result{Err: ErrMoreCopies}
			return err
		}
	}
	return b.decide(ops, entry, budget, result)
}

// decide decides the first of ops, and stores its effect. An operation whose answer does not fit in
// the budget has no effect, so that the caller can safely send it again.
func (b *buffer) decide(ops []api.Op, entry *Entry, budget *answerBudget, result *api.Result) (err error) {
	var facts rules.Facts
	if err := b.gather(ops[0], &facts); err != nil {
		return err
	}
	decision := rules.Decide(ops[0], facts)
	w := write{ops[0], &facts, &decision, isMarker(ops)}
	_, redacts := w.op.(api.Redact)
	judged := decision.Effect != rules.None || b.moves.admitAny(facts.Record.Name) != nil

	var row *StoredNamespace
	if b.counted && (judged || decision.Outcome == api.Stale || redacts) {
		if row, err = b.row(facts.Record.Namespace); err != nil {
			return err
		}
	}
	if judged {
		if refusal := b.admit(&w, entry, row); refusal != nil {
			*result = api.Result{Err: refusal}
			if row != nil && refusal.Code != api.Paused {
				b.watch(facts.Record.Namespace)
			}
			return nil // A refusal is an answer, and no failure of the machine.
		}
	}
	if b.counted && decision.Effect != rules.None {
		if err := b.adoptCopy(&decision.Record); err != nil {
			return err
		}
	}
	result.Answer, result.Err = decision.Answer(b.Clock), nil
	b.adjustForRestore(&result.Record)
	if !budget.admit(result) {
		return nil
	}
	if decision.Effect != rules.None || redacts {
		b.revise(facts.Record.Namespace)
	}
	if row != nil {
		actor := cmp.Or(facts.Actor, entry.Actor)
		keep := rules.Keep{Ordinary: row.KeepAll, Repeats: row.KeepAll && !entry.NoSpace && row.hasRoom(0)}
		b.tell(row, decision.Tell(w.op, actor, &facts, keep)...)
		if redacts {
			err = b.redact(row, &w, actor, keep)
		}
	}
	if err != nil || decision.Effect == rules.None {
		return err
	}
	err = b.replace(&facts.Record, &decision.Record)
	if decision.Effect == rules.Grant {
		b.granted(&decision.Record)
	}
	return err
}

// signal sends on a channel of capacity one, unless a signal is already waiting there.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
